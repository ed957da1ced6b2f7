"""What the measurement scripts share. Import it first: it holds every library to one thread."""

import os
import time

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

CORNERS = [[0, 0], [10, 0], [10, 10], [0, 10]]
CORNERS_3D = [[0, 0, 0], [10, 0, 3], [10, 10, 0], [0, 10, 3]]


def square(range_sigma, angle_sigma=None, frame="common", dim=2, **keys):
    """16 sources and 4 corner anchors in 10 x 10 (x 3) m, with all pairs linked."""
    measurements = {"range": {"sigma": range_sigma}}
    if angle_sigma is not None:
        measurements["aoa"] = {"sigma_deg": angle_sigma, "frame": frame}
    return {
        "region": {"box": [10, 10, 3][:dim]},
        "anchors": {"at": CORNERS if dim == 2 else CORNERS_3D},
        "sources": {"count": 16},
        "measurements": measurements,
    } | keys


def race(contenders, rounds=3):
    """The least time in seconds of each contender, and its result. They take turns; one that
    needs over three seconds runs twice at most, the first time being its warm-up."""
    seconds, results = dict.fromkeys(contenders, float("inf")), {}
    for turn in range(rounds + 1):
        for name, function in contenders.items():
            if turn < 2 or seconds[name] < 3:
                began = time.perf_counter()
                results[name] = function()
                seconds[name] = min(seconds[name], time.perf_counter() - began)
    return seconds, results


def row(*cells):
    """Print a row of a Markdown table."""
    print("|", " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells), "|")
