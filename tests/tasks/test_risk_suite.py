"""`risk-v1` never changes. If its data or protocol must, that is a `risk-v2`."""

import numpy as np
import pandas as pd
import pytest

import msbench
from docs.results import tuning
from docs.results.tuning import SUITE
from msbench.engine.runner import Runner
from msbench.tasks._files import on_common_days
from msbench.workflows.run import load_study

# Rows, assets, the first scored day, the last day, and the sums of squared returns and of the VIX.
PANELS = {
    "factors5": (4000, 5, "2011-02-01", "2022-12-30", 1.29803615, 81503.01),
    "industries10": (4000, 10, "2013-05-29", "2025-04-30", 7.24474805, 74740.7),
    "currencies": (4000, 12, "2014-07-23", "2026-04-13", 1.415747861, 72839.98),
    "coins10": (1558, 10, "2020-08-06", "2022-02-14", 77.53442163, 30967.25),
    "world14": (2910, 14, "2015-04-23", "2025-04-28", 7.735670225, 53432.01),
    "funds18": (4000, 18, "2011-02-01", "2022-12-30", 14.42630898, 81503.01),
    "europe25": (4000, 25, "2014-01-31", "2025-07-31", 12.46636032, 73588.32),
    "uk64": (4000, 64, "2011-06-09", "2023-05-31", 116.5852587, 81977.23),
    "us74": (4000, 74, "2011-10-24", "2023-09-26", 122.5336362, 81530.34),
}


def test_the_protocol_is_pinned():
    assert SUITE["seeds"] == {"start": 0, "count": 1}
    assert SUITE["evaluation"] == {"warm_up": 1000, "refit": 1, "horizons": [1, 5, 21, 63]}
    assert list(SUITE["datasets"]) == list(PANELS)


def test_the_data_is_pinned_and_the_rivals_were_tuned_before_it(shared):
    runner = Runner(load_study({**SUITE, "algorithms": {"ewma": {}}}), None)
    for position, (name, pinned) in enumerate(PANELS.items()):
        sample = runner.generate(0, 4 * position)
        returns, dates = sample.observed, sample.dates[[1000, -1]].astype("M8[D]").astype(str)
        assert (*returns.shape, *dates) == pinned[:4]
        sums = np.square(returns).sum(), sample.known["vix"].to_numpy().sum()
        assert sums == pytest.approx(pinned[4:], rel=1e-8)
        np.testing.assert_allclose(tuning.earlier_days(name)[-999:], returns[1:1000], atol=1e-12)


def test_every_rival_is_tuned_everywhere_on_its_grid():
    assert set(SUITE["algorithms"]) == {"market-risk", *tuning.GRIDS}
    for rival, grid in tuning.GRIDS.items():
        tuned = SUITE["algorithms"][rival]["tuned"]
        for panel in PANELS:
            assert list(tuned[panel]) == ["1", "5", "21", "63"]
            for settings in tuned[panel].values():
                assert all(settings[name] in values for name, (values, _) in grid.items())


def test_the_tuning_can_be_repeated(shared):
    found = tuning.tuned("iewma", "coins10")
    listed = SUITE["algorithms"]["iewma"]["tuned"]["coins10"]
    assert {str(horizon): settings for horizon, settings in found.items()} == listed


def test_it_runs_without_skfolio_and_says_so(shared, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr("msbench.engine.task.find_spec", lambda name: None)
    assert msbench.plan("risk-v1", tmp_path / "suite.zarr").n_runs == 9 * 4 * 7
    assert "skfolio" in caplog.text


def test_common_days_cover_the_days_left_out():
    dates = pd.bdate_range("2020-01-06", periods=6)
    rows = [[1, 2, 3], [1, np.nan, 1], [1, 5, 0], [0, 0, 1], [1, 1, 1], [np.nan, 1, 1]]
    expected = pd.DataFrame([[1.0, 2, 3], [2, 5, 1], [1, 1, 2]], dates[::2], dtype=float)
    found = on_common_days(pd.DataFrame(rows, dates, dtype=float))
    pd.testing.assert_frame_equal(found, expected, check_freq=False)
