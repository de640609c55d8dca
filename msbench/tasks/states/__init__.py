"""The `states` task: given a market's returns, label each day with its state."""

from msbench.engine.task import Task
from msbench.tasks.states.algorithms import ALGORITHMS
from msbench.tasks.states.generators import GENERATORS
from msbench.tasks.states.market import Market, Truth, as_sample, call_plugin, label_path
from msbench.tasks.states.scores import METRICS, score

__all__ = ["TASK", "Market", "Truth"]

TASK = Task(
    name="states",
    generators=GENERATORS,
    algorithms=ALGORITHMS,
    metrics=METRICS,
    score=score,
    call_plugin=call_plugin,
    as_sample=as_sample,
    label_path=label_path,
)
