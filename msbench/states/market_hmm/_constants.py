"""The model's tuned constants, each with its reason."""

# The prior on a state's spells: around SPELL days with probability LASTING, else any length.
# Without it, faint states flicker; without the second part, one-day states are lost.
SPELL = 50.0
LASTING = 0.9

# Nats that each further state must gain, for the parameters that are not integrated out. At 0,
# true states are split.
STATE_COST = 6.0
# Nats by which each further state must forecast better than a drift, since the path of states was
# chosen in hindsight. States that only add to a drift need twice as much. At 0, drifts pass.
DRIFT_COST = 2.5
# Those also pay this share of what they trail the drift by: over decades, anything adds a little.
SHORTFALL = 0.1
# States that were asked for are credited this many times with what the order of the days gains.
# At 0, faint states of correlation are missed.
ORDER_WEIGHT = 3.0
# Nats a day that each level of volatility beyond the second must gain. A continuum supports ever
# more levels as its history grows, and they last ever less.
LEVEL_GAIN = 0.008
# The adjusted Rand index above which half of the assets show the same states. Without the test,
# real industries get states that change with the sample.
SURVIVAL = 0.5
# Where volatility clusters, a state needs this many days, and spells this long. Bad prices, fat
# tails and a day's echo of the last stand out too.
FEWEST_DAYS = 21
SHORTEST_SPELL = 5
# A gain that settles a question, so that no further test is made.
DECISIVE = 20.0

# A single asset's move is clipped at this many times its day's mean move, lest it take a state.
JUMP = 5.0
# Each state counts this many days of the whole sample as its own, so that none can collapse.
PRIOR_DAYS = 1.0
# Mean returns are tiny beside volatility: a volatility state's is shrunk as if by this many days.
MEAN_PRIOR_DAYS = 50.0
# A factor towers over the next if it has this many times its variance beyond noise. A towering
# market is shared by the states, or its errors drown their own factors.
DOMINANCE = 1.5
# Factors may explain at most this share of an asset, or they would collapse onto it.
MOST_EXPLAINED = 0.95
# The shares of the assets that are guessed to respond to mean states at first.
SPARSE_SHARES = (0.3, 0.03)
# Clusters are distinct if a day alone leaves less than this share of the doubt about its state.
# Only these may be states without lasting.
DISTINCT_DOUBT = 0.18
# Nats a day beyond which distinct clusters cannot mimic correlation, which saves trying it.
UNMISTAKABLE = 0.4
# A group of assets needs an eigenvalue of the correlations above this (Jolliffe 1972).
GROUP_EIGENVALUE = 0.7

# Limits that keep a fit linear in the assets: axes searched, factors of one state, and groups.
MOST_AXES = 32
MOST_FACTORS = 20
MOST_GROUPS = 6

# EM stops when a step gains less than this many nats a day.
TOLERANCE = 5e-5
# Each start gets this many steps, and only the best continues.
TRIAL_STEPS = 4
# Starts are cut from features averaged over this many days either side.
FAST, SLOW = 7, 31

# A spare state has this multiple of the last state's variance, and this chance to stay.
SPARE_VARIANCE = 4.0
SPARE_STAY = 0.9

# Forecasts: the half-life in days of recent correlations, the days that a rare state's covariance
# borrows from the whole sample, and the log odds that the verdict on clustering starts with.
HALF_LIFE = 60.0
BORROWED_DAYS = 10.0
VERDICT_ODDS = 4.0
# Rise, fall and memory of a usual daily GJR model, kept ready where no clustering was seen.
USUAL_GARCH = (0.03, 0.11, 0.91)
