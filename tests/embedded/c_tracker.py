"""Run the exported filter on this machine, over many readings."""

import ctypes

import cortex_m4
import numpy as np

from locmds.site.export import export_tracker

_DRIVER = """
#include "locmds.h"
void follow(int count, const uint32_t *micros, const int *anchor, const int *ref, const float *value,
            float *positions) {
    static const locmds_anchor_t anchors[] = LOCMDS_ANCHOR_TABLE;
    locmds_tracker_t tracker;
    locmds_track_t out;
    locmds_reset(&tracker);
    for (int t = 0; t < count; t++) {
        if (anchor[t] == ref[t]) locmds_range(&tracker, micros[t], anchors + anchor[t], value[t], &out);
        else locmds_tdoa(&tracker, micros[t], anchors + anchor[t], anchors + ref[t], value[t], &out);
        for (int axis = 0; axis < LOCMDS_DIM; axis++) *positions++ = out.position[axis];
    }
}
"""


def follow_in_c(tracker, folder, times, anchor, ref, values):
    """Positions from LOCMDS_ORIGIN. A reading is a range where `ref` is its anchor."""
    export_tracker(tracker, [str(k) for k in range(tracker.count)], folder)
    (folder / "driver.c").write_text(_DRIVER)
    build = ["-O2", "-shared", "-fPIC", "locmds.c", "driver.c", "-o", "track.so", "-lm"]
    cortex_m4.run(folder, "gcc", *cortex_m4.STRICT, *build)
    micros = np.rint(times * 1e6).astype("int64").astype("uint32")
    columns = micros, anchor.astype("intc"), ref.astype("intc"), values.astype("float32")
    positions = np.empty((len(times), tracker.dim), "float32")
    library = ctypes.CDLL(str(folder / "track.so"))
    library.follow(len(times), *(column.ctypes for column in columns), positions.ctypes)
    return positions
