"""The page that `similar` writes."""

import altair as alt
import numpy as np
import pandas as pd

from msbench.report.page import Page, titled
from msbench.report.style import ACCENT, BAD, INK, MUTED, colour_scale
from msbench.similarity import Evaluation, Explanation
from msbench.workflows.similar.findings import SimilarityFindings

_NAMES = {"Model": "The model itself", "Mean": "The training mean"}
_SHOWN_NEIGHBOURS, _SHOWN_FEATURES = 6, 12


def build_page(found: SimilarityFindings) -> Page:
    model, classes = found.model, found.model.classes_ is not None
    page = Page("Similar rows", subtitle=f"{found.source}, by {found.target}")
    page.lead(*found.headline())
    page.facts(
        {
            "Rows learned from": f"{len(found.training):,}",
            "Features": found.training.shape[1] - 1,
            "Rows explained": f"{len(found.predictions):,}",
            "Median neighbour count": round(found.predictions["n_neighbours"].median()),
        }
    )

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
        _ranking(found.evaluation),
        "Each distance at its best k on these rows, which flatters all a little. Intervals are "
        "95%, by a paired bootstrap of the held-out rows, or of their dates.",
    )

    page.section("How far to trust a prediction")
    page.text(
        "A row's confidence score is the error made on its neighbours when they were held out, "
        "so it is known before the row's own target is. Lower is safer."
    )
    page.chart(
        _deciles(found.evaluation),
        "Bars are mean held-out errors, with 95% intervals. Dots are the mean scores: the errors "
        "that were expected.",
    )

    page.section("Example explanations")
    examples = _examples(found)
    for at, explanation in zip(examples, found.query.explanations(list(examples)), strict=True):
        page.heading(f"{examples[at]} {found.predictions.index[at]}")
        _explain(page, found, at, explanation)

    if "outlier_score" in found.predictions and len(found.predictions) > 20:
        page.section("Unusual rows")
        unusual = found.predictions.nlargest(8, "outlier_score")
        columns = {"outlier_score": "Outlier score", "actual": "Actual", "prediction": "Predicted"}
        page.table(
            unusual[list(columns)].rename(columns=columns).rename(index=str).rename_axis("Row"),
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
    if table["lacks"].nunique() == 1:  # the headline names them
        table = table.drop(columns="lacks")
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


def _ranking(evaluation: Evaluation) -> pd.DataFrame:
    table = evaluation.summary()
    ours = evaluation.reference
    rows = {
        _NAMES.get(name, name): {
            "RMSE": f"{row.rmse:#.3g}",
            "Interval": f"{row.low:#.3g} to {row.high:#.3g}",
            "Best k": row.k,
            f"Excess over {'GAP' if ours == 'GAP' else 'the model'}": None
            if name == ours
            else f"{row.excess:+.2g} ({row.excess_low:+.2g} to {row.excess_high:+.2g})",
        }
        for name, row in zip(table.index, table.itertuples(), strict=True)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("Distance")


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
    tooltip = ["distance:N", "k:Q", alt.Tooltip("rmse:Q", format=".4~g")]
    own = alt.Chart(curves[curves["distance"] == "Model"]).mark_rule(color=INK, strokeDash=[5, 4])
    return alt.layer(
        own.encode(y=y),
        alt.Chart(lines).mark_line(point=True).encode(x, y, colour, tooltip=tooltip),
    )


def _deciles(evaluation: Evaluation) -> alt.TopLevelMixin:
    tooltip = [alt.Tooltip(f"{name}:Q", format=".3~g") for name in ("error", "confidence_score")]
    base = alt.Chart(evaluation.by_confidence().reset_index()).encode(
        alt.X("decile:O", title="Decile of the confidence score", axis=alt.Axis(labelAngle=0)),
        tooltip=[*tooltip, "rows:Q"],
    )
    return alt.layer(
        base.mark_bar(color=ACCENT, opacity=0.55).encode(
            alt.Y("error:Q", title="Mean absolute error")
        ),
        base.mark_rule(color=MUTED).encode(y="low:Q", y2="high:Q"),
        base.mark_point(color=INK, filled=True, size=45, opacity=1).encode(y="confidence_score:Q"),
    )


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
    if found.model.method != "boosting":
        page.chart(*_distribution(found, summary, explanation.distribution()))


def _distribution(
    found: SimilarityFindings, summary: pd.Series, weights: pd.Series
) -> tuple[alt.TopLevelMixin, str]:
    share = alt.Axis(format="%")
    tooltip = alt.Tooltip("weight:Q", format=".1%")
    if found.model.classes_ is not None:
        frame = weights.nlargest(10).rename(index=str).reset_index()
        bars = (
            alt.Chart(frame)
            .mark_bar()
            .encode(
                alt.X("weight:Q", title="Weight", axis=share),
                alt.Y("target:N", title=None, sort=None),
                tooltip=["target:N", tooltip],
            )
        )
        return bars, "The neighbours' classes."
    heights, edges = np.histogram(weights.index, bins=30, weights=weights)
    frame = pd.DataFrame({"start": edges[:-1], "end": edges[1:], "weight": heights})
    x = alt.X("start:Q", title=found.target, bin="binned", scale=alt.Scale(zero=False))
    layers = [
        alt.Chart(frame)
        .mark_bar(opacity=0.55)
        .encode(
            x, alt.X2("end:Q"), alt.Y("weight:Q", title="Weight", axis=share), tooltip=[tooltip]
        )
    ]
    caption = "The neighbours' targets. The dark line is the prediction"
    for column, colour in (("prediction", INK), ("actual", BAD)):
        if pd.notna(value := summary[column]) and not isinstance(value, str):
            line = alt.Chart(pd.DataFrame({"start": [value]})).mark_rule(color=colour, size=2)
            layers.append(line.encode(alt.X("start:Q", title=found.target)))
    caption += ", and the red one the actual value." if len(layers) == 3 else "."
    return alt.layer(*layers).properties(height=130), caption


def _value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
