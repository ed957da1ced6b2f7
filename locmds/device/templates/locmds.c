/* Written by locmds $version export-c, from its Python kernel. Export it again to change it. */
#include "locmds.h"

#include <math.h>

static const float origin[] = {$origin_float};
static const float v_site[] = {$site};

$kernel
int locmds_fix(const float ranges[LOCMDS_ANCHORS], locmds_fix_t *out)
{
    float work[$READINGS + LOCMDS_ANCHORS];
    int status;
    for (int k = 0; k < LOCMDS_ANCHORS; k++) {
        work[$READINGS + k] = ranges[k];
    }
    status = kernel_fix(work);
    for (int axis = 0; axis < LOCMDS_DIM; axis++) {
        out->offset[axis] = work[$POSITION + axis];
        out->position[axis] = origin[axis] + work[$POSITION + axis];
        out->sd[axis] = sqrtf(work[$COVARIANCE + axis]);
        out->other[axis] = origin[axis] + work[$OTHER + axis];
    }
    out->set_aside = 0;
    for (int k = 0; k < LOCMDS_ANCHORS; k++) {
        if (isnan(work[$READINGS + k]) && !isnan(ranges[k])) {
            out->set_aside |= 1UL << k;
        }
    }
    return status;
}
