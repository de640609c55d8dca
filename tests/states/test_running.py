"""A filter that is saved and carries on gives what one pass gives."""

import numpy as np
import pytest

from msbench.data import markets
from msbench.errors import InputError
from msbench.states import MarketHMM
from msbench.states.label_filter import LabelFilter


@pytest.fixture(scope="module", params=[MarketHMM, LabelFilter])
def fitted(request):
    market = markets.factor(np.random.default_rng(0), dims=2, sectors=1, days=400, separation=3.0)
    returns = market.returns.copy()
    returns[300:308] = 0
    if request.param is LabelFilter:
        return returns, LabelFilter().fit(returns[:300], market.path[:300])
    return returns, MarketHMM(2, random_state=0).fit(returns[:300])


@pytest.mark.parametrize("cuts", [[1], [250], [302], [301, 302, 303], [306, 399]])
def test_carrying_on_equals_one_pass(fitted, cuts):
    returns, model = fitted
    later, pieces = model, []
    for rows in np.split(returns, cuts):
        pieces.append(later.filter_proba(rows))
        later = type(model).from_arrays(later.after(rows).to_arrays())
    assert np.array_equal(np.vstack(pieces), model.filter_proba(returns))
    assert np.array_equal(later.restarted().filter_proba(returns), model.filter_proba(returns))


@pytest.mark.parametrize("damage", [{"expected": np.ones(3) / 3}, {"still": np.array(10**9)}])
def test_a_damaged_position_is_refused(fitted, damage):
    model = fitted[1]
    with pytest.raises(InputError, match="damaged"):
        type(model).from_arrays(model.to_arrays() | damage)


def test_each_array_that_is_read_is_checked_and_named(fitted):
    model = fitted[1]
    arrays = model.to_arrays()
    unread = {f"return_{name}" for name in ("market", "garch", "lead")}
    for name in arrays.keys() - unread - {"format", "notes"}:
        damaged = [arrays[name][None]]
        if arrays[name].dtype == float and arrays[name].size:
            damaged.append(arrays[name] * np.nan)
        for array in damaged:
            with pytest.raises(InputError, match=f"'{name}'"):
                type(model).from_arrays(arrays | {name: array})
