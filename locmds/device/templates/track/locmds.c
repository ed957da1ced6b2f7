/* Written by locmds $version export-c, from its Python kernel. Export it again to change it. */
#include "$prefix.h"

#include <math.h>
#include <string.h>

/* Copies of these would add 400 bytes. */
#if defined(__GNUC__) && defined(__OPTIMIZE_SIZE__)
static float lesser(float a, float b) __attribute__((noinline));
static float greater(float a, float b) __attribute__((noinline));
static float kernel_spread(float *belief) __attribute__((noinline));
static float kernel_nominal_variance(float *memory, int at) __attribute__((noinline));
static float kernel_along(float *belief, int at, float gx, float gy, float gz, float go, float gs)
    __attribute__((noinline));
static float kernel_usual_q(float *memory) __attribute__((noinline));
static int kernel_is_wider(float *memory, float *belief, float share) __attribute__((noinline));
#endif

static const float v_site[] = {$site};

$kernel
void ${prefix}_reset(${prefix}_tracker_t *tracker)
{
    memset(tracker, 0, sizeof *tracker);
    kernel_reset(tracker->memory);
}

static int update(${prefix}_tracker_t *tracker, uint32_t micros, int kind, float value, float sigma,
    const float *at, const float *ref, ${prefix}_track_t *out)
{
    const uint32_t ahead = micros - tracker->clock, behind = tracker->clock - micros;
    const float elapsed = 1e-6f * (ahead <= behind ? (float)ahead : -(float)behind);
    const float *result = tracker->memory;
    const int status = kernel_take(tracker->memory, tracker->leader, tracker->rival,
        tracker->running ? elapsed : 0.0f, kind, value, sigma,
        at[0], at[1], ${PREFIX}_DIM == 3 ? at[${PREFIX}_DIM - 1] : 0.0f,
        ref[0], ref[1], ${PREFIX}_DIM == 3 ? ref[${PREFIX}_DIM - 1] : 0.0f);
    tracker->clock = micros;
    tracker->running = 1;
    for (int axis = 0; axis < ${PREFIX}_DIM; axis++) {
        out->position[axis] = result[$POSITION + axis];
        out->velocity[axis] = result[$VELOCITY + axis];
        out->sd[axis] = sqrtf(result[$COVARIANCE + axis]);
        out->other[axis] = result[$OTHER + axis];
    }
    out->set_aside = (int)result[$SET_ASIDE];
    return status;
}

int ${prefix}_range(${prefix}_tracker_t *tracker, uint32_t micros, const ${prefix}_anchor_t *anchor,
    float range, ${prefix}_track_t *out)
{
    return update(tracker, micros, $RANGE, range - anchor->offset, $range_sigma,
        anchor->position, anchor->position, out);
}

int ${prefix}_tdoa(${prefix}_tracker_t *tracker, uint32_t micros, const ${prefix}_anchor_t *anchor,
    const ${prefix}_anchor_t *ref, float tdoa, ${prefix}_track_t *out)
{
    return update(tracker, micros, $TDOA, tdoa, $tdoa_sigma, anchor->position, ref->position, out);
}
