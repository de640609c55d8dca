"""The model's tuned constants, each with its reason."""

# The prior on spell lengths: about SPELL days with probability LASTING, and otherwise uniform.
# The first part stops faint states from flickering; the second allows states that last one day.
SPELL = 50.0
LASTING = 0.9

# The penalty in nats for each further state. It stands for the parameters that are not integrated
# out. Without it, true states are split.
STATE_COST = 6.0
# The nats by which two states must lead a drift, since they were fitted to the same days.
DRIFT_COST = 3.5
# Where volatility clusters they must lead by more: for the logarithm of the numbers that they chose
# to set their direction, for each switch, and if they were fitted with the clustering left in.
# Together these let about one market in twenty without states pass.
SWITCH_COST = 0.03
RAW_COST = 1.5
# Real volatility has memory at more time scales than a drift has. Beyond this many days, the lead
# that this alone gives to states of volatility grows as the root of the days, as does their cost.
LONG_HISTORY = 2500
# States that fall short by less than this may still give the labels, though they are not claimed.
NEAR_MISS = 4.5
# The penalty for a volatility that drifts within two states, against more states without drift.
WITHIN_COST = 10.0
# When the user fixes the number or kind of states, a fit's score adds this multiple of its gain
# over the same states on shuffled days. Without it, faint states of correlation are missed.
ORDER_WEIGHT = 3.0
# The nats a day that each level of volatility beyond the second must gain. With a fixed threshold,
# a longer history would always give more and shorter-lived levels.
LEVEL_GAIN = 0.008
# Where volatility clusters, a state needs this many days, and mean spells this long. Briefer ones
# come from bad prices, fat tails or one-day autocorrelation.
FEWEST_DAYS = 21
SHORTEST_SPELL = 5
# The chance that a day says nothing about the state. Heavy tails allow for wild days, but without
# this the still days of partial holidays pass for states.
ODD_DAYS = 0.01

# One asset's move is clipped at this multiple of the day's mean move, so that it cannot become a
# state of its own.
JUMP = 5.0
# Each state's variance is shrunk to the pooled one with this weight in days, so none can collapse.
PRIOR_DAYS = 1.0
# Mean returns are tiny beside volatility, so a volatility state's is shrunk to zero with this
# weight in days.
MEAN_PRIOR_DAYS = 50.0
# A factor dominates the next if its variance beyond noise is this many times larger. States share
# a dominant market factor, since errors in separate estimates of it would hide their own factors.
DOMINANCE = 1.5
# Factors may explain at most this share of an asset's variance, which prevents Heywood cases.
MOST_EXPLAINED = 0.95
# Starting guesses of the share of assets whose means differ between states.
SPARSE_SHARES = (0.3, 0.03)
# Clusters are distinct if a day's returns alone leave less than this share of the entropy of its
# state. Only distinct clusters count as states even when they do not persist.
DISTINCT_DOUBT = 0.18

# Limits that keep a fit linear in the assets: axes searched, factors of one state, and groups.
MOST_AXES = 32
MOST_FACTORS = 20
MOST_GROUPS = 6

# EM stops when a step gains less than this many nats a day.
TOLERANCE = 5e-5
# Each start gets this many steps, and only the best continues.
TRIAL_STEPS = 4
# Starting paths come from features averaged over this many days either side.
FAST, SLOW = 7, 31

# A spare state has this multiple of the last state's variance, and this chance to stay.
SPARE_VARIANCE = 4.0
SPARE_STAY = 0.9

# Forecasts. The half-life, in days, of the likelihoods that weigh MarketRisk against the states,
# and of a saved model's correlations.
HALF_LIFE = 60.0
# The daily decay of a saved model's variances, between RiskMetrics' daily and monthly ones.
VARIANCE_DECAY = 0.96
# The rows that MarketRisk needs before its forecast is used.
WARM_UP = 60
# The weight, in days, of the whole sample in a rare state's covariance.
BORROWED_DAYS = 10.0
# The prior log odds for MarketRisk if volatility clusters, and against it if not.
VERDICT_ODDS = 4.0
