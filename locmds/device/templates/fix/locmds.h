/* Written by locmds $version export-c. Lengths are metres. */
#ifndef ${PREFIX}_H
#define ${PREFIX}_H

#ifdef __cplusplus
extern "C" {
#endif

#define ${PREFIX}_DIM $dim
#define ${PREFIX}_ANCHORS $anchors
#define ${PREFIX}_ANCHOR_IDS {$ids}
#define ${PREFIX}_ORIGIN {$origin}

enum { ${PREFIX}_UNIQUE, ${PREFIX}_AMBIGUOUS, ${PREFIX}_INCONSISTENT, ${PREFIX}_UNDERDETERMINED };

typedef struct {
    float position[${PREFIX}_DIM]; /* in the nodes file's frame; NaN if underdetermined */
    float offset[${PREFIX}_DIM];   /* from ${PREFIX}_ORIGIN: precise even when coordinates are large */
    float sd[${PREFIX}_DIM];
    float other[${PREFIX}_DIM];    /* the second position if ambiguous, and else NaN */
    unsigned long set_aside;    /* bit k is set if range k was taken for an outlier */
} ${prefix}_fix_t;

/* Ranges are in the order of ${PREFIX}_ANCHOR_IDS, with NaN for a missing one. Returns the status.
 * Do not compile with -ffast-math, which assumes NaN away. */
int ${prefix}_fix(const float ranges[${PREFIX}_ANCHORS], ${prefix}_fix_t *out);

#ifdef __cplusplus
}
#endif
#endif
