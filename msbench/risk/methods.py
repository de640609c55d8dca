"""The forecasters by name, and `restore`, which loads a saved one."""

import json
from collections.abc import Mapping
from typing import Any

from msbench.errors import InputError
from msbench.risk.cm_iewma import CMIEWMA
from msbench.risk.dcc import DCC
from msbench.risk.ewma import EWMA, IEWMA
from msbench.risk.forecaster import Forecaster
from msbench.risk.industry import FactorModel, RiskMetrics2006
from msbench.risk.market_risk import MarketRisk

FORECASTERS: dict[str, type[Forecaster]] = {
    kind.name: kind
    for kind in (MarketRisk, EWMA, IEWMA, CMIEWMA, DCC, FactorModel, RiskMetrics2006)
}


def restore(arrays: Mapping[str, Any]) -> Forecaster:
    """Rebuild a forecaster, which carries on as if it had never stopped.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        What its `to_arrays` returned, or the file that `numpy.savez` made of that, loaded.

    Returns
    -------
    Forecaster
        The fitted model.
    """
    try:
        header = json.loads(str(arrays["forecaster"]))
        return FORECASTERS[header["method"]](**header["parameters"])._load(header, arrays)
    except (KeyError, TypeError, ValueError) as error:
        reason = f"{error} is missing or unknown." if isinstance(error, KeyError) else error
        raise InputError(f"this is not the saved state of a forecaster: {reason}") from None
