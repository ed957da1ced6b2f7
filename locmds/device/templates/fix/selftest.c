/* Checks ${prefix}_fix against fixes that Python made. Exits with 0 if all agree to 1 mm. */
#include "$prefix.h"

#include <math.h>
#include <stdio.h>

static const struct {
    float ranges[${PREFIX}_ANCHORS], offset[${PREFIX}_DIM];
    int status;
} vectors[] = {
$vectors
};

int main(void)
{
    const int count = (int)(sizeof vectors / sizeof vectors[0]);
    int passed = 0;
    for (int k = 0; k < count; k++) {
        ${prefix}_fix_t fix;
        const int status = ${prefix}_fix(vectors[k].ranges, &fix);
        int right = status == vectors[k].status;
        for (int axis = 0; axis < ${PREFIX}_DIM && status != ${PREFIX}_UNDERDETERMINED; axis++) {
            right = right && fabsf(fix.offset[axis] - vectors[k].offset[axis]) <= 1e-3f;
        }
        passed += right;
    }
    printf("%d of %d fixes agree with Python\n", passed, count);
    return passed != count;
}
