/* Written by locmds $version export-c, from its Python kernel. Export it again to change it. */
#include "$prefix.h"

#include <math.h>

static const float origin[] = {$origin_float};
static const float v_site[] = {$site};

$kernel
int ${prefix}_fix(const float ranges[${PREFIX}_ANCHORS], ${prefix}_fix_t *out)
{
    float work[$READINGS + ${PREFIX}_ANCHORS];
    int status;
    for (int k = 0; k < ${PREFIX}_ANCHORS; k++) {
        work[$READINGS + k] = ranges[k];
    }
    status = kernel_fix(work);
    for (int axis = 0; axis < ${PREFIX}_DIM; axis++) {
        out->offset[axis] = work[$POSITION + axis];
        out->position[axis] = origin[axis] + work[$POSITION + axis];
        out->sd[axis] = sqrtf(work[$COVARIANCE + axis]);
        out->other[axis] = origin[axis] + work[$OTHER + axis];
    }
    out->set_aside = 0;
    for (int k = 0; k < ${PREFIX}_ANCHORS; k++) {
        if (isnan(work[$READINGS + k]) && !isnan(ranges[k])) {
            out->set_aside |= 1UL << k;
        }
    }
    return status;
}
