"""The page that `similar` writes."""

import altair as alt
import numpy as np
import pandas as pd

from msbench._tables import Format, cell_text
from msbench._text import count
from msbench.report.page import Page, titled
from msbench.report.style import INK, colour_scale
from msbench.similarity import Evaluation, Explanation
from msbench.workflows._charts import intervals, tooltips
from msbench.workflows.similar.findings import SimilarityFindings

_NAMES = {"Model": "The model itself", "Mean": "The training mean"}
_SHOWN_NEIGHBOURS, _SHOWN_FEATURES = 6, 12
_RANKING: dict[str, tuple[str, Format]] = {
    "rmse": ("RMSE", "#.3g"),
    "low": ("From", "#.3g"),
    "high": ("To", "#.3g"),
    "k": ("Best k", cell_text),
    "excess": ("Excess", "+.2g"),
    "excess_low": ("Excess from", "+.2g"),
    "excess_high": ("Excess to", "+.2g"),
}


def build_page(found: SimilarityFindings) -> Page:
    model, classes = found.model, found.model.classes_ is not None
    rows = count(len(found.training), "row")
    page = Page("Similar rows", f"{found.source}: {found.target}, learned from {rows}")
    page.lead(*found.headline())

    if len(found.shown):
        _predictions(page, found)

    page.section("Which distance predicts best")
    split = f"later values of {found.date}" if found.date else "random folds"
    page.text(
        f"Rows were held out by {split}, and predicted from their k nearest training rows. "
        + "Errors are those of the class probabilities, from 0 to 1. " * classes
        + "GAP weighs rows as the forest does; Breiman and out-of-bag count shared leaves. "
        * (model.method != "boosting")
        + "Euclidean and Gower ignore the target, and Xing learns a linear metric from it."
    )
    page.chart(_curves(found.evaluation), "Lower is better. The dashed line is the model itself.")
    page.table(
        found.evaluation.summary().rename(index=_NAMES).rename_axis("Distance"),
        "Each distance at its best k on these rows, which flatters all a little. Intervals are "
        "95%, by a paired bootstrap of the held-out rows, or of their dates. The excess is over "
        f"{'GAP' if found.evaluation.reference == 'GAP' else 'the model'}.",
        shown=_RANKING,
    )

    page.section("How far to trust a prediction")
    page.text(
        "A row's confidence score is the error made on its neighbours when they were held out, "
        "so it is known before the row's own target is. Lower is safer."
    )
    page.chart(
        _deciles(found.evaluation),
        "Rows by decile of the score, the safest first. Errors have 95% intervals.",
    )

    page.section("Example explanations")
    examples = _examples(found)
    for at, explanation in zip(examples, found.query.explanations(list(examples)), strict=True):
        page.heading(f"{examples[at]} {found.predictions.index[at]}")
        _explain(page, found, at, explanation)

    if "outlier_score" in found.predictions and len(found.predictions) > 20:
        page.section("Unusual rows")
        unusual = found.predictions.nlargest(8, "outlier_score").rename(index=str)
        page.table(
            titled(unusual[["outlier_score", "actual", "prediction"]]).rename_axis("Row"),
            "Rows with the fewest close neighbours; 0 is typical, and above 10 is unusual. A row "
            "far outside the training range is not caught, as trees put it in an ordinary leaf.",
        )

    page.section("Settings")
    page.text(f"Features: {', '.join(found.training.columns[1:])}.")
    settings = pd.Series(model.get_params()).drop(["n_jobs", "verbose"])
    page.text(", ".join(f"{name} = {value}" for name, value in settings.items()) + ".")
    return page


def _predictions(page: Page, found: SimilarityFindings) -> None:
    table = found.shown.drop(columns=["n_neighbours", "outlier_score"], errors="ignore")
    table["lacks"] = table["lacks"].replace("", None)
    table = titled(table.dropna(axis=1, how="all")).rename(index=str).rename_axis("Row")
    page.section("Predictions").table(
        table,
        f"Each row's {found.target}. "
        + "90% of its neighbours' weight lies from low to high. " * ("Low" in table)
        + "The confidence score is the error to expect. predictions.csv has every row.",
        formats=dict.fromkeys(["Actual", "Prediction", "Low", "High"], _value)
        | {"Probability": ".0%"},
        max_rows=1_000,
    )


def _curves(evaluation: Evaluation) -> alt.TopLevelMixin:
    curves = evaluation.curves()
    lines = curves[curves["k"] > 0]
    y = alt.Y("rmse:Q", title="Held-out RMSE", scale=alt.Scale(zero=False))
    x = alt.X(
        "k:Q",
        title="Neighbours, k",
        scale=alt.Scale(type="log", nice=False),
        axis=alt.Axis(values=[1, 2, 5, 10, 20, 50, 100]),
    )
    colour = alt.Color("distance:N", title=None, scale=colour_scale(lines["distance"].unique()))
    tooltip = ["distance:N", "k:Q", *tooltips("rmse")]
    own = alt.Chart(curves[curves["distance"] == "Model"]).mark_rule(color=INK, strokeDash=[5, 4])
    return alt.layer(
        own.encode(y=y),
        alt.Chart(lines).mark_line(point=True).encode(x, y, colour, tooltip=tooltip),
    )


def _deciles(evaluation: Evaluation) -> alt.TopLevelMixin:
    deciles = evaluation.by_confidence()
    groups = {
        "Held-out error": deciles[["error", "low", "high"]],
        "Confidence score": deciles["confidence_score"].to_frame("error"),
    }
    table = pd.concat(groups).swaplevel().reset_index()
    return intervals(table, "Mean absolute error", ".3~g", colour_scale(groups))


def _examples(found: SimilarityFindings) -> dict[int, str]:
    """Return the positions of the rows to explain, each with the start of its heading."""
    scores = found.predictions["confidence_score"].reset_index(drop=True).dropna()
    if found.named_rows or len(scores) <= 3:
        return dict.fromkeys(scores.index[:8], "Row")
    ranked = scores.sort_values(kind="stable").index[[0, len(scores) // 2, -1]]
    headings = ("The surest: row", "A typical one: row", "The least sure: row")
    return dict(zip(ranked, headings, strict=True))


def _explain(page: Page, found: SimilarityFindings, at: int, explanation: Explanation) -> None:
    summary = found.predictions.iloc[at]
    detail = ""
    if "probability" in summary:
        detail = f" with probability {summary['probability']:.0%}"
    elif pd.notna(summary["low"]):
        detail = f" (90% of the weight lies from {summary['low']:.4g} to {summary['high']:.4g})"
    actual = "" if pd.isna(summary["actual"]) else f"; actually {_value(summary['actual'])}"
    page.text(
        f"Predicted {_value(summary['prediction'])}{detail}{actual}. Confidence score "
        f"{explanation.confidence_score:.2g}. Rows that carry 95% of the weight: "
        f"{explanation.n_neighbours:,}."
    )
    heaviest = explanation.neighbours.head(_SHOWN_NEIGHBOURS)
    own = found.query.rows.iloc[[at]].assign(**{found.target: summary["actual"]})
    rows = pd.concat([found.training.loc[heaviest.index], own])[found.training.columns]
    rows = rows.iloc[np.roll(np.arange(len(rows)), 1), : _SHOWN_FEATURES + 1]
    rows.insert(0, "Weight", ["this row", *heaviest["weight"].map("{:.1%}".format)], True)
    page.table(rows.rename(index=str).rename_axis("Row"), "The row, and its heaviest neighbours.")
    if found.model.method != "boosting" and found.model.classes_ is None:
        page.chart(
            _distribution(found.target, explanation), "How the neighbours' targets are spread."
        )


def _distribution(target: str, explanation: Explanation) -> alt.Chart:
    x = alt.X("target:Q", title=target, bin=alt.Bin(maxbins=30))
    y = alt.Y("sum(weight):Q", title="Weight", axis=alt.Axis(format="%"))
    bars = alt.Chart(explanation.distribution().reset_index(), height=130).mark_bar(tooltip=True)
    return bars.encode(x, y)


def _value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
