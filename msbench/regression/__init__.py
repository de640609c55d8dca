"""What predicts returns and volatility in each state."""

from msbench.regression._series import Roles
from msbench.regression.baselines import Lasso, LeastSquares
from msbench.regression.covariates import Design, har_design, midas_design
from msbench.regression.estimator import SwitchingTensorRegression

__all__ = [
    "Design",
    "Lasso",
    "LeastSquares",
    "Roles",
    "SwitchingTensorRegression",
    "har_design",
    "midas_design",
]
