"""The scale of a run without anchors, in which ranges and odometry can only be compared.

The fit takes the ranges for true. Where the two disagree, the blame goes to the one that is
likelier to be so far off: wheels by `SCALE_WIDTH`, or ranges by a few sigmas over a typical link.
"""

import numpy as np

from locmds.tracking.fit import Fit
from locmds.tracking.wheels import SCALE_WIDTH

_RADIO_SIGMAS, _RADIO_ODDS = 3.0, 0.2  # as for the shared errors


def rescaling(fit: Fit) -> tuple[float, float]:
    """The factor on all lengths, and its variance for the chance that the other is to blame."""
    run = fit.unknowns.run
    if run.batch.is_anchor.any() or "range" not in run.batch.readings:
        return 1.0, 0.0
    sigma, gap = fit.sigmas[list(run.batch.readings).index("range")], fit.values.wheels[0, 0]
    widths = np.array([SCALE_WIDTH, _RADIO_SIGMAS * sigma / run.size])
    deviance = (gap / widths) ** 2 + 2 * np.log(widths / [1, _RADIO_ODDS])
    odds = np.exp(-np.ptp(deviance) / 2)
    return float(1 / (1 + gap)) if deviance.argmin() else 1.0, float(gap**2 * odds / (1 + odds))
