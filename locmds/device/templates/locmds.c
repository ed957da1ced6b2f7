/* Written by locmds $version export-c, from its Python kernel. Export it again to change it. */
#include "locmds.h"

#include <math.h>

static const float origin[] = {$origin_float};
static float site[] = {$site}; /* never written */

$kernel
int locmds_fix(const float ranges[LOCMDS_ANCHORS], locmds_fix_t *out)
{
    float used[LOCMDS_ANCHORS], found[$OUT_SIZE];
    int status;
    for (int k = 0; k < LOCMDS_ANCHORS; k++) {
        used[k] = ranges[k];
    }
    status = kernel_fix(site, LOCMDS_ANCHORS, 1, used, found);
    for (int axis = 0; axis < LOCMDS_DIM; axis++) {
        out->offset[axis] = found[axis];
        out->position[axis] = origin[axis] + found[axis];
        out->sd[axis] = found[$SD + axis];
        out->other[axis] = origin[axis] + found[$OTHER + axis];
    }
    out->set_aside = 0;
    for (int k = 0; k < LOCMDS_ANCHORS; k++) {
        if (isnan(used[k]) && !isnan(ranges[k])) {
            out->set_aside |= 1UL << k;
        }
    }
    return status;
}
