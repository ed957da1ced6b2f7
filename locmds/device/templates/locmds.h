/* Written by locmds $version export-c. Lengths are metres. */
#ifndef LOCMDS_H
#define LOCMDS_H

#ifdef __cplusplus
extern "C" {
#endif

#define LOCMDS_DIM $dim
#define LOCMDS_ANCHORS $anchors
#define LOCMDS_ANCHOR_IDS {$ids}
#define LOCMDS_ORIGIN {$origin}

enum { LOCMDS_UNIQUE, LOCMDS_AMBIGUOUS, LOCMDS_INCONSISTENT, LOCMDS_UNDERDETERMINED };

typedef struct {
    float position[LOCMDS_DIM]; /* in the nodes file's frame; NaN if underdetermined */
    float offset[LOCMDS_DIM];   /* from LOCMDS_ORIGIN: precise even when coordinates are large */
    float sd[LOCMDS_DIM];
    float other[LOCMDS_DIM];    /* the second position if ambiguous, and else NaN */
    unsigned long set_aside;    /* bit k is set if range k was taken for an outlier */
} locmds_fix_t;

/* Ranges are in the order of LOCMDS_ANCHOR_IDS, with NaN for a missing one. Returns the status.
 * Do not compile with -ffast-math, which assumes NaN away. */
int locmds_fix(const float ranges[LOCMDS_ANCHORS], locmds_fix_t *out);

#ifdef __cplusplus
}
#endif
#endif
