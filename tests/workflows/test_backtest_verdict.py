"""The first sentence on made-up backtests, whose strategies differ from their baselines by plan."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from msbench.portfolio.rules import Rules
from msbench.portfolio.strategies import BASELINES
from msbench.workflows.backtest import backtest
from tests.workflows.prices import market, prices_of

EDGE = 0.002


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    prices, out = prices_of(market(days=1300, assets=3)[0]), tmp_path_factory.mktemp("out")
    return backtest(prices, out=out, method="jump", rules=Rules(1, 60), report=False)


def made_up(template, edges, exposure=1.0):
    """Give each strategy its baseline's returns, scaled, plus its daily edge and a little noise."""
    rng, dates = np.random.default_rng(1000), template.result.net.index
    columns = template.result.net.columns
    net = pd.DataFrame(rng.normal(0, 0.01, (len(dates), len(columns))), dates, columns)
    net += 0.0005 - net.mean()
    for (strategy, baseline), edge in zip(BASELINES.items(), edges, strict=True):
        noise = rng.normal(0, 0.002, len(dates))
        net[strategy] = exposure * net[baseline] + edge + noise - noise.mean()
    result = replace(template.result, net=net, net_corrected=net)
    return replace(template, results={"jump": result})


@pytest.mark.parametrize(
    ("edges", "first"),
    [
        ([0, 0, 0, EDGE], "Yes: states raised the Sharpe ratio of market_or_cash, beyond chance."),
        ([-EDGE] * 4, "No: states lowered all 4 Sharpe ratios, beyond chance."),
        (
            [-EDGE, -4e-5, -4e-5, -4e-5],
            "No: states lowered all 4 Sharpe ratios, beyond chance in mean_variance.",
        ),
        (
            [-4e-5] * 4,
            "No: states lowered all 4 Sharpe ratios, though by no more than chance could.",
        ),
        (
            [4e-5, 4e-5, -EDGE, 4e-5],
            "No: beyond chance, states lowered the Sharpe ratio of long_only and raised none.",
        ),
        ([4e-5, -4e-5, 4e-5, 0], "No: states changed no Sharpe ratio beyond chance."),
        (
            [EDGE, 0, -EDGE, 0],
            "Mixed: beyond chance, states raised the Sharpe ratio of mean_variance and lowered the "
            "Sharpe ratio of long_only.",
        ),
    ],
)
def test_the_first_sentence_says_whether_states_helped(template, edges, first):
    assert made_up(template, edges).headline()[0] == first


def test_less_volatility_at_a_lower_sharpe_ratio_is_no_help(template):
    found = made_up(template, [-EDGE] * 4, exposure=0.5)
    first, second, *rest = found.headline()
    assert first.startswith("No: states lowered all 4 Sharpe ratios")
    assert second.startswith("They cut volatility")
    ours, theirs = (1 + found.result.net[["mean_variance", "mean_variance_no_states"]]).prod()
    assert f"turned 1 into {ours:.2f}, against {theirs:.2f} without states" in rest[0]


def test_ruin_is_told_next_and_its_ratios_are_not_drawn(template):
    found = made_up(template, [0, 0, 0, 0])
    found.result.net.loc[found.result.net.index[500], "mean_variance"] = -1
    assert found.headline()[1] == "mean_variance lost everything."
    html = found.page().html()
    assert '"row":"long_only"' in html
    assert '"row":"mean_variance"' not in html
