"""Where each number lies in the kernel's two flat arrays, `site` and `work`."""

from typing import TypeAlias

from locmds.arrays import Array

Site: TypeAlias = Array  # never written, so in C it is one constant array that the compiler folds

X, Y, Z = range(3)
# A symmetric 3 x 3 matrix is its diagonal, and then the three entries above it.
XX, YY, ZZ, XY, XZ, YZ, MATRIX_SIZE = range(7)
RANGE, AZIMUTH, ELEVATION = range(3)
UNIQUE, AMBIGUOUS, INCONSISTENT, UNDERDETERMINED = range(4)

# `site` begins with the settings. A scale is 1 / sigma, and Z_MIN equals Z_MAX when the height is
# known. COUNT is that of the anchors, and KINDS is 1 for ranges alone and 3 with angles.
RANGE_SCALE, ANGLE_SCALE, Z_MIN, Z_MAX, MOST_STEPS, COUNT, KINDS, ANCHORS = range(8)
# From ANCHORS on, each anchor has its x, y, z and range offset.
OFFSET, ANCHOR_SIZE = 3, 4

# These two bound the memory and the time of a fix.
MOST_OUTLIERS = 3
MOST_EXPLANATIONS = 5
# An explanation is its x, y, z and score.
SCORE, EXPLANATION_SIZE = 3, 4

# `work` begins with the result.
STATUS = 0
OTHER = STATUS + 1
COVARIANCE = OTHER + 3
POSITION = COVARIANCE + MATRIX_SIZE
RESULT_SIZE = POSITION + 3

# The explanations, best first, so they begin with the position. More is kept of the best.
EXPLANATIONS = POSITION
BEST_RANKS = EXPLANATIONS + MOST_EXPLANATIONS * EXPLANATION_SIZE
BEST_OUTLIERS = BEST_RANKS + MOST_OUTLIERS
BEST_DECREMENT = BEST_OUTLIERS + 1

# The latest linearisation, and how far from its minimum the latest descent stopped.
INFORMATION = BEST_DECREMENT + 1
PULL = INFORMATION + MATRIX_SIZE
CURVATURE = PULL + 3
MEAN_LINK = CURVATURE + 1
NONLINEARITY = MEAN_LINK + 1
DECREMENT = NONLINEARITY + 1

# The outliers on trial: each one's rank among the readings heard, its index, and its reading.
TRIAL_RANKS = DECREMENT + 1
TRIAL_INDICES = TRIAL_RANKS + MOST_OUTLIERS
TRIAL_READINGS = TRIAL_INDICES + MOST_OUTLIERS

# The caller gives these: a range for each anchor, and with angles then azimuths and elevations.
READINGS = TRIAL_READINGS + MOST_OUTLIERS

# Stands for infinity, and leaves float32 room to add to it.
HUGE = 1e30
LARGEST_READING = 1e7  # metres: anything more is a fault of the driver, and would overflow float32
NEAR = 1e-3  # metres from an anchor, within which an angle's gradient levels off
