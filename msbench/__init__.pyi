from .analysis import open as open
from .data.returns import read_returns as read_returns
from .errors import InputError as InputError
from .workflows.merge import merge as merge
from .workflows.run import plan as plan
from .workflows.run import replay as replay
from .workflows.run import run as run

__version__: str
