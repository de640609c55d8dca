"""What `regress` found, as tables and in words."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from msbench._tables import text_table
from msbench._text import count
from msbench.regression.covariates import Design
from msbench.regression.estimator import SwitchingTensorRegression
from msbench.regression.rolling import LEVEL
from msbench.workflows._findings import Files, Findings

TABLES = ("coefficients", "drivers", "states", "state_summary", "forecasts", "rolling", "scores")
SCORES = {
    "method": ("Method", ""),
    "mse": ("MSE", ".4g"),
    "mse_ratio": ("Over no change", ".3f"),
    "p_value": ("p", ".3f"),
    "mae": ("MAE", ".4g"),
    "coverage": (f"In {LEVEL:.0%} interval", ".1%"),
    "interval_score": ("Interval score", ".4g"),
}


@dataclass(frozen=True)
class RegressionFindings(Findings):
    """What `regress` found.

    Attributes
    ----------
    converged : bool
        Whether the chains agree in the final fit and in every refit.
    tables : dict of DataFrame
        The content of each CSV file, by its name.
    model : SwitchingTensorRegression
        The fit to all rows.
    """

    command = "regress"
    last_dates: pd.Series
    design: Design
    model: SwitchingTensorRegression
    method: str
    tables: dict[str, pd.DataFrame]

    @property
    def converged(self) -> bool:
        """Whether the chains agree in the final fit and in every refit."""
        return self.model.converged_ and bool(self.tables["scores"]["converged"].all())

    @property
    def failed(self) -> bool:
        return not self.converged

    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""
        scores = self.tables["scores"].query("method == @self.method").set_index("target")
        horizon, step = self.design.horizon, self.design.step
        sentences = []
        if not self.model.converged_:
            sentences.append(
                "The chains disagree, so these estimates and forecasts are not reliable."
            )
        elif not self.converged:
            sentences.append("The chains disagree in a refit, so the test is not reliable.")
        for row in self.tables["forecasts"].itertuples():
            score = scores.loc[row.target]
            gap = score["mse_ratio"] - 1
            verdict = "is no clear improvement on"
            if score["p_value"] < 0.05:
                verdict = "beats" if gap < 0 else "does worse than"
            unit = "" if self.design.targets[row.target].form == "level" else "%"
            latest = f"forecast for {count(horizon, step)} from {row.origin.date()}"
            if horizon == 0:
                latest = f"estimate for the {step} to {self.design.ends[-1].date()}"
            sentences.append(
                f"For {row.target} the model {verdict} a no-change forecast: its squared error "
                f"over {score['origins']:,} origins is {abs(gap):.1%} "
                f"{'lower' if gap < 0 else 'higher'} (p = {score['p_value']:.2g}). "
                f"Its {latest} is a change of "
                f"{row.forecast:+.3g}{unit} ({LEVEL:.0%} interval {row.lower:+.3g}{unit} to "
                f"{row.upper:+.3g}{unit})."
            )
        if horizon == 0:
            sentences.append(
                f"The model is given the drivers' moves in the same {step}, so it "
                "explains and does not forecast."
            )
        return sentences

    conclusions = headline

    def details(self) -> list[str]:
        formats = {name: form for name, (_, form) in SCORES.items()}
        scores = self.tables["scores"][["target", *SCORES]]
        return [text_table(scores, formats, index=False)]

    def json_keys(self) -> dict[str, Any]:
        tables = {name: self.tables[name] for name in ("forecasts", "scores", "drivers")}
        return {
            "date": self.design.y.index[-1] if self.design.horizon else self.design.ends[-1],
            "last_dates": self.last_dates,
            "method": self.method,
            "converged": self.converged,
            "states": self.tables["state_summary"],
            **tables,
        }

    def files(self) -> Files:
        return {f"{name}.csv": table for name, table in self.tables.items()}
