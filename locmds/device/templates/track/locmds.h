/* Written by locmds $version export-c --track. Lengths are metres.
 *
 * A filter for one moving tag. It needs no start, and learns the noise, the motion and a bias of
 * the ranges. Do not compile it with -ffast-math, which assumes NaN away. */
#ifndef ${PREFIX}_H
#define ${PREFIX}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define ${PREFIX}_DIM $dim
/* Anchors and positions are measured from here. It is zero unless the nodes file's coordinates are
 * too large for a float. */
#define ${PREFIX}_ORIGIN {$origin}
/* The anchors of the nodes file, for those who want them. Any others do as well. */
#define ${PREFIX}_ANCHORS $anchors
#define ${PREFIX}_ANCHOR_IDS {$ids}
#define ${PREFIX}_ANCHOR_TABLE {$table}

enum { ${PREFIX}_UNIQUE, ${PREFIX}_AMBIGUOUS, ${PREFIX}_INCONSISTENT, ${PREFIX}_UNDERDETERMINED };
enum { ${PREFIX}_USED, ${PREFIX}_OUTLIER, ${PREFIX}_LATE };

typedef struct {
    float position[${PREFIX}_DIM];
    float offset; /* taken off its ranges */
} ${prefix}_anchor_t;

/* All that the filter knows of one tag. The caller owns it, and need not look inside. */
typedef struct {
    float memory[$MEMORY_SIZE], leader[$BELIEF_SIZE], rival[$BELIEF_SIZE];
    uint32_t clock;
    int running;
} ${prefix}_tracker_t;

typedef struct {
    float position[${PREFIX}_DIM]; /* NaN until enough anchors have been heard */
    float velocity[${PREFIX}_DIM];
    float sd[${PREFIX}_DIM];
    float other[${PREFIX}_DIM];    /* the second position if ambiguous, and else NaN */
    int set_aside;                 /* what became of the reading: USED, OUTLIER or LATE */
} ${prefix}_track_t;

/* Call it before the first reading, and to forget a tag. */
void ${prefix}_reset(${prefix}_tracker_t *tracker);

/* Each takes one reading, and returns the status. A reading of NaN only moves the time on.
 *
 * `micros` is the reading's time in microseconds, and may wrap around. A reading that is up to
 * $LATEST s older than the newest is used, and an older one is not. After half an hour without a
 * call, reset the tracker. */
int ${prefix}_range(${prefix}_tracker_t *tracker, uint32_t micros, const ${prefix}_anchor_t *anchor,
    float range, ${prefix}_track_t *out);

/* `tdoa` is the distance to `anchor` less that to `ref`. */
int ${prefix}_tdoa(${prefix}_tracker_t *tracker, uint32_t micros, const ${prefix}_anchor_t *anchor,
    const ${prefix}_anchor_t *ref, float tdoa, ${prefix}_track_t *out);

#ifdef __cplusplus
}
#endif
#endif
