"""What `regress` found, as tables and in words."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from msbench._tables import text_table
from msbench._text import count
from msbench.regression.covariates import Design
from msbench.regression.diagnostics import r_hat_and_ess
from msbench.regression.estimator import SwitchingTensorRegression
from msbench.regression.forecasts import tail_probability
from msbench.regression.rolling import LEVEL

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
class RegressionFindings:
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

    design: Design
    model: SwitchingTensorRegression
    method: str
    tables: dict[str, pd.DataFrame]
    test_notes: list[str]

    @property
    def converged(self) -> bool:
        """Whether the chains agree in the final fit and in every refit."""
        return self.model.converged_ and bool(self.tables["scores"]["converged"].all())

    def conclusions(self) -> list[str]:
        """Return the answer as a list of sentences."""
        scores = self.tables["scores"].query("method == @self.method").set_index("target")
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
            latest = f"forecast for {self.ahead} from {row.origin.date()}"
            if self.design.horizon == 0:
                latest = f"estimate for the {self.design.step} to {self.design.ends[-1].date()}"
            sentences.append(
                f"For {row.target} the model {verdict} a no-change forecast: its squared error "
                f"over {score['origins']:,} origins is {abs(gap):.1%} "
                f"{'lower' if gap < 0 else 'higher'} (p = {score['p_value']:.2g}). "
                f"Its {latest} is a change of "
                f"{row.forecast:+.3g}{unit} ({LEVEL:.0%} interval {row.lower:+.3g}{unit} to "
                f"{row.upper:+.3g}{unit})."
            )
        if self.design.horizon == 0:
            sentences.append(
                f"The model is given the drivers' moves in the same {self.design.step}, so it "
                "explains and does not forecast."
            )
        return sentences

    @property
    def ahead(self) -> str:
        horizon, step = self.design.horizon, self.design.step
        return {0: f"same {step}", 1: f"one {step}"}.get(horizon, count(horizon, step))

    def __str__(self) -> str:
        formats = {name: form for name, (_, form) in SCORES.items()}
        scores = self.tables["scores"][["target", *SCORES]]
        table = text_table(scores, formats, index=False)
        return "\n".join([*self.conclusions(), "", table])


def summarise(
    model: SwitchingTensorRegression, design: Design, forecast: xr.Dataset
) -> dict[str, pd.DataFrame]:
    """Return the tables of a model fitted to every known row, and of its latest forecast."""
    posterior = model.posterior_.rename(equation="target")
    fitted = slice(len(model.labels_))
    spread = design.X[fitted].std("origin")
    coefficients = _describe(posterior["coef"])
    effects = posterior["coef"].mean(("chain", "draw")) * spread
    coefficients["effect"] = effects.to_numpy().ravel()
    states = pd.DataFrame(
        {"date": design.ends[fitted], "origin": design.y.index[fitted], "state": model.labels_}
    )
    tables = {
        "coefficients": coefficients,
        # Lags overlap, so their sum is known far better than any one of them.
        "drivers": _describe((posterior["coef"] * spread).sum(design.X.dims[2:])),
        "states": states.join(_probabilities(model.state_proba_)),
        "state_summary": _state_summary(model, posterior),
        "forecasts": _latest(design, forecast.isel(row=-1)),
    }
    return {name: table.assign(converged=model.converged_) for name, table in tables.items()}


def _describe(draws: xr.DataArray) -> pd.DataFrame:
    tail = tail_probability(LEVEL)
    lower, upper = np.quantile(draws.to_numpy(), [tail, 1 - tail], axis=(0, 1))
    table = draws.mean(("chain", "draw")).to_dataframe("mean").reset_index()
    r_hat, ess = r_hat_and_ess(draws)
    others = {"lower": lower, "upper": upper, "r_hat": r_hat, "ess": ess}
    return table.assign(**{name: values.ravel() for name, values in others.items()})


def _probabilities(proba: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(proba).add_prefix("probability_")


def _state_summary(model: SwitchingTensorRegression, posterior: xr.Dataset) -> pd.DataFrame:
    table = posterior["intercept"].mean(("chain", "draw")).to_dataframe().reset_index()
    state = table["state"].to_numpy()
    leaving = 1 - model.transition_.diagonal()
    return table.assign(
        residual_sd=np.sqrt(model.variance_).ravel(),
        share=model.state_proba_.mean(axis=0)[state],
        expected_duration=1 / np.where(leaving > 0, leaving, np.nan)[state],
    )


def _latest(design: Design, forecast: xr.Dataset) -> pd.DataFrame:
    origin, rows = design.y.index[-1], []
    for position, (name, series) in enumerate(design.targets.items()):
        changes = np.array([forecast[part][position] for part in ("mean", "lower", "upper")])
        path = series.path[origin] + np.append(0, changes)
        values = np.full(len(path), np.nan)  # a series of returns has no value of its own
        if series.form != "return":
            values = path if series.form == "level" else np.exp(path / 100)
        unit = "change in level" if series.form == "level" else "log return in percent"
        rows.append([name, origin, design.horizon, unit, *changes, *values])
    columns = ["target", "origin", "horizon", "unit", "forecast", "lower", "upper"]
    columns += ["last_value", "value", "value_lower", "value_upper"]
    proba = np.tile(forecast["probability"], (len(rows), 1))
    return pd.DataFrame(rows, columns=columns).join(_probabilities(proba))
