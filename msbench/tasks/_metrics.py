"""The kinds of metric that the tasks share. Each fixes a direction and bounds."""

from functools import partial

from msbench.engine.task import AT_LEAST_ZERO, Metric

loss = partial(Metric, better="lower", bounds=AT_LEAST_ZERO)
success_rate = partial(Metric, better="higher", bounds=(0.0, 1.0))
agreement = partial(Metric, better="higher", bounds=(-1.0, 1.0))
# These describe a result, and cannot rank algorithms.
size = partial(Metric, better="neither", bounds=AT_LEAST_ZERO)
probability = partial(Metric, better="neither", bounds=(0.0, 1.0))
