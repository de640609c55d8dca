from .aspc import ASPC as ASPC
from .evidence import judge as judge
from .icc import ICC as ICC
from .jump import JumpModel as JumpModel
from .market_hmm import MarketHMM as MarketHMM
