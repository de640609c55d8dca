"""The parameters that key each generator's random stream even at their defaults.

Cubes of format 1 were drawn so. Never add to these lists: that would change every market.
"""

_READING = "kind units start end table date_order decimal date_column asset_column value_column"
_VOLATILITY = "market_volatility asset_volatility volatility_spread"
_NAMES = {
    "noh": f"path states dims ics days mixing noise transition mean sd {_READING}",
    "factor": f"states dims separation days stay dof sectors sector_volatility beta_spread "
    f"{_VOLATILITY}",
    "rotation": f"states dims separation days stay dof groups {_VOLATILITY}",
    "nystrup": "states dims mu days informative",
    "hardy": "states days",
    "resampled": f"path pool_by pool_column states dims days stay {_READING}",
    "states file": f"path states dims labels label_column {_READING}",
    "laplacian": "assets days tail_index components neighbours unevenness factor_variance",
    "sectors": "assets days tail_index components within between",
    "graphs file": f"path groups group_column components assets days {_READING}",
    "tensor": "patterns rows size order equations true_rank coefficient_noise autocorrelation "
    "first_variance last_variance stay test_rows",
    "bonds": "rows irrelevant missing noise target",
    "bundled": "table",
    "similarity file": "path target features date_column problem table date_order decimal",
}
KEYED = {generator: frozenset(names.split()) for generator, names in _NAMES.items()}
