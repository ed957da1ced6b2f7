"""Where each number lies in the filter's flat arrays: `site`, `memory` and two beliefs."""

RANGE, TDOA, AZIMUTH, ELEVATION, ODOMETRY = range(5)

# `site`. Z_MIN equals Z_MAX when the height is known. FULL is 0 in C, where the compiler then drops
# angles and odometry. The middle is that of the anchors known beforehand.
Z_MIN, Z_MAX, FULL, MIDDLE_X, MIDDLE_Y, SITE_SIZE = range(6)

# A belief is one Kalman filter. It begins with its state. A range reads as
# (1 + SCALE) distance + OFFSET.
X, Y, Z, VX, VY, VZ, OFFSET, SCALE, N = range(9)
P = N  # the covariance, N x N
# The derivatives of the state and of P by ln q, where q is the acceleration's spectral density.
D_STATE = P + N * N
D_P = D_STATE + N
# P h and (dP) h for the latest reading's gradient h.
PH = D_P + N * N
D_PH = PH + N
# Two of each, for the horizontal and the vertical: q, and the information gathered on ln q.
Q = D_PH + N
Q_INFORMATION = Q + 2
MISFIT = Q_INFORMATION + 2  # the share of the latest readings that looked like outliers
SURPRISE = MISFIT + 1  # that share, less the usual one
TURN_ODDS = SURPRISE + 1  # that the velocity has just jumped
OUTLIER = TURN_ODDS + 1  # the chance that the latest reading was one
LASTING = OUTLIER + 1  # the correlation of a link's errors from one reading to the next
LEVERAGE = LASTING + 1  # the mean share of an innovation's variance that is the state's
# What is learnt of each kind of reading: the noise's variance over the nominal one, the readings
# behind that, and the outliers' share and squared width over the nominal variance.
NOISE = LEVERAGE + 1
VARIANCE, SEEN, SHARE, WIDTH, NOISE_SIZE = range(5)
# For each link in memory, the share of its latest readings that were outliers, and its last error.
LINKS = 16
BLOCKED = NOISE + NOISE_SIZE * ODOMETRY
LAST_ERROR = BLOCKED + LINKS
BELIEF_SIZE = LAST_ERROR + LINKS

# `memory` begins with the result, whose covariance is a symmetric matrix as in `device.layout`.
STATUS, SET_ASIDE, POSITION = range(3)
VELOCITY = POSITION + 3
OTHER = VELOCITY + 3
COVARIANCE = OTHER + 3
RESULT_SIZE = COVARIANCE + 6
USED, AN_OUTLIER, TOO_LATE = range(3)  # the values of SET_ASIDE

# A filter is STARTING while each reading brings a new link, and SETTLED after its first search.
PHASE = RESULT_SIZE
UNPLACED, STARTING, RUNNING, SETTLED = range(4)
HAS_RUN = PHASE + 1  # whether the beliefs have learnt anything, which a new start then keeps
FIRST_SIZE = HAS_RUN + 1  # a typical link in metres, at the start
SIZE = FIRST_SIZE + 1  # and lately
SPEED = SIZE + 1  # what a tag may do on a site of that size
INTERVAL = SPEED + 1  # the mean time between readings
READINGS = INTERVAL + 1  # how many are in that mean
SINCE_READING = READINGS + 1  # seconds, over any rows of odometry
BURST = SINCE_READING + 1  # readings that came together after a vague prediction
LAG = BURST + 1  # of the latest reading behind the newest, in seconds
LATE_RUN = LAG + 1  # readings in a row that came too late
FRESH = LATE_RUN + 1  # links heard lately, at the last count
SINCE_SURVEY = FRESH + 1  # readings since that count
SINCE_SEARCH = SINCE_SURVEY + 1  # readings since the last search for a rival
PATIENCE = SINCE_SEARCH + 1  # and until the next
RIVAL_AGE = PATIENCE + 1  # 1 + its rounds of the links, and 0 when there is no rival.
EVIDENCE = RIVAL_AGE + 1  # 2 ln of the rival's odds

# Odometry: whether it drives the motion, the time since its last row and between its last two, its
# speed and rate of turn, and the metres and radians that have been assumed since that row.
DRIVEN = EVIDENCE + 1
WHEEL_AGE, WHEEL_INTERVAL, WHEEL_SPEED, TURN_RATE, ROLLED, TURNED = range(DRIVEN + 1, DRIVEN + 7)

INFORMATION = TURNED + 1  # of the latest fix from the links in memory
# The latest reading of each link. A key tells the links apart, and is 0 for an empty slot.
KEYS = INFORMATION + 6
AGES = KEYS + LINKS
SLOTS = AGES + LINKS
KIND, VALUE, SIGMA, ANCHOR = range(4)
REFERENCE = ANCHOR + 3
SLOT_SIZE = REFERENCE + 3
MEMORY_SIZE = SLOTS + LINKS * SLOT_SIZE
