"""What `similar` found, and the sentences that say it in the terminal and on the page."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from msbench._tables import text_table
from msbench._text import count, some
from msbench.similarity import Evaluation, ForestSimilarity
from msbench.similarity.queries import Query
from msbench.workflows._findings import Files, Findings

FILES = ("neighbours.csv", "predictions.csv", "distances.csv")
_RIVALS = ["Euclidean", "Gower", "Xing"]
_MOST_GAPS, _MOST_PRINTED = 3, 10


@dataclass(frozen=True)
class SimilarityFindings(Findings):
    """What `similar` found.

    Attributes
    ----------
    predictions, neighbours : DataFrame
        The CSV files of those names.
    shown : DataFrame
        The predictions of the rows that were asked for, or else of those without a target.
    training : DataFrame
        The target and the features that were learned from.
    model : ForestSimilarity
        The fitted estimator.
    evaluation : Evaluation
        The held-out test.
    """

    command = "similar"
    target: str
    date: str | None
    training: pd.DataFrame
    query: Query
    evaluation: Evaluation
    predictions: pd.DataFrame
    neighbours: pd.DataFrame
    shown: pd.DataFrame
    tested_without: list[str]
    named_rows: bool

    @property
    def model(self) -> ForestSimilarity:
        return self.query.model

    def headline(self) -> list[str]:
        """Return the answer as a list of sentences."""
        verdict, measured, trust = self._test()
        return [verdict, measured, *self._gaps(), trust, *self.noted("leak-used")]

    conclusions = headline

    def _gaps(self) -> list[str]:
        """Say which rows were predicted from less, and what error to expect of them."""
        groups = self.predictions.groupby("lacks")["confidence_score"].agg(["size", "mean"])
        partial = groups.drop("", errors="ignore").sort_values("size", ascending=False)
        sentences = [
            f"{count(size, 'row')} without {lacks} {'is' if size == 1 else 'are'} predicted from "
            f"the other features alone, with an expected error of {error:#.2g}."
            for lacks, size, error in partial[:_MOST_GAPS].itertuples()
        ]
        if rest := partial["size"][_MOST_GAPS:].sum():
            sentences.append(f"Other gaps are treated likewise in {count(rest, 'more row')}.")
        return sentences

    def _test(self) -> list[str]:
        """Say whether learning helped, and whether the confidence score means anything."""
        table = self.evaluation.summary()
        ours = self.evaluation.reference
        subject = "Forest neighbours" if ours == "GAP" else "Boosted trees"
        rival = table.loc[_RIVALS, "rmse"].idxmin()
        rmse, best, mean = table.loc[ours], table.loc[rival], table.loc["Mean"]
        if mean["excess_low"] <= 0:
            verdict = f"Nothing clearly predicts {self.target}, so the neighbours mean little."
        elif (table.loc[_RIVALS, "excess_low"] > 0).all():
            verdict = f"{subject} predict {self.target} better than every simpler distance."
        elif best["excess_high"] < 0:
            verdict = f"{subject} predict {self.target} worse than {rival} neighbours."
        else:
            verdict = f"{subject} predict {self.target} about as well as {rival} neighbours."
        without = f" without {some(self.tested_without, 3)}," * bool(self.tested_without)
        measured = (
            f"On {len(self.evaluation.held_out):,} held-out rows{without} their RMSE is "
            f"{rmse['rmse']:.3g} "
            f"(95% interval {rmse['low']:.3g} to {rmse['high']:.3g}), against {best['rmse']:.3g} "
            f"for {rival}, the best of the others, and {mean['rmse']:.3g} for the training mean."
        )
        correlation, low, high = self.evaluation.confidence_correlation()
        if not low > 0:
            return [verdict, measured, "The confidence score does not clearly rank the errors."]
        errors = self.evaluation.by_confidence()["error"]
        trust = (
            f"Errors rise with the confidence score, from {errors.iloc[0]:.2g} in its lowest tenth "
            f"to {errors.iloc[-1]:.2g} in its highest (rank correlation {correlation:.2f}, "
            f"{low:.2f} to {high:.2f})."
        )
        return [verdict, measured, trust]

    def details(self) -> list[str]:
        if self.shown.empty:
            return []
        first = self.shown[:_MOST_PRINTED].loc[:, :"confidence_score"].dropna(axis=1, how="all")
        table = text_table(first.reset_index(), floats=".4g")
        hidden = len(self.shown) - len(first)
        return [table + f"\n... and {count(hidden, 'more row')}." * bool(hidden)]

    def json_keys(self) -> dict[str, Any]:
        return {
            "date": None,
            "last_dates": {},
            "target": self.target,
            "features": self.query.rows.columns,
            "distances": self.evaluation.summary(),
            "predictions": self.shown,
        }

    def files(self) -> Files:
        tables = self.neighbours, self.predictions, self.evaluation.curves()
        return dict(zip(FILES, tables, strict=True))
