/* Checks the filter against a track that Python made. Exits with 0 if 95 % of it agrees:
 * rounding can move a verdict by a reading or two. */
#include "$prefix.h"

#include <math.h>
#include <stdio.h>

static const ${prefix}_anchor_t anchors[] = ${PREFIX}_ANCHOR_TABLE;

/* A reading is a range where `ref` is its own anchor. */
static const struct {
    uint32_t micros;
    int anchor, ref;
    float value, position[${PREFIX}_DIM];
    int status;
} vectors[] = {
$vectors
};

int main(void)
{
    static ${prefix}_tracker_t tracker;
    const int count = (int)(sizeof vectors / sizeof vectors[0]);
    int passed = 0;
    ${prefix}_reset(&tracker);
    for (int k = 0; k < count; k++) {
        const ${prefix}_anchor_t *anchor = &anchors[vectors[k].anchor], *ref = &anchors[vectors[k].ref];
        ${prefix}_track_t out;
        const int status = anchor == ref
            ? ${prefix}_range(&tracker, vectors[k].micros, anchor, vectors[k].value, &out)
            : ${prefix}_tdoa(&tracker, vectors[k].micros, anchor, ref, vectors[k].value, &out);
        int right = status == vectors[k].status;
        for (int axis = 0; axis < ${PREFIX}_DIM && status != ${PREFIX}_UNDERDETERMINED; axis++) {
            right = right && fabsf(out.position[axis] - vectors[k].position[axis]) <= $tolerance;
        }
        passed += right;
    }
    printf("%d of %d updates agree with Python\n", passed, count);
    return 20 * passed < 19 * count;
}
