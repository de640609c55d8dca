"""Which instruments are alike: forest proximities, and the distances they are compared with."""

from msbench.similarity.assessment import Explanation
from msbench.similarity.baselines import Euclidean, Gower, Xing
from msbench.similarity.boosting import BoostingWeights
from msbench.similarity.estimator import ForestSimilarity
from msbench.similarity.evaluation import Evaluation, evaluate, tune
from msbench.similarity.neighbours import Neighbours
from msbench.similarity.proximities import Proximities

__all__ = [
    "BoostingWeights",
    "Euclidean",
    "Evaluation",
    "Explanation",
    "ForestSimilarity",
    "Gower",
    "Neighbours",
    "Proximities",
    "Xing",
    "evaluate",
    "tune",
]
