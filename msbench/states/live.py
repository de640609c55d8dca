"""Filter later rows with a method fitted on the past, and check it for look-ahead."""

from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import pandas as pd

from msbench._arrays import Floats, Indices
from msbench._clock import charged
from msbench._numerics.chains import estimated_transition
from msbench._text import day
from msbench.data.cleaning import bound_causally, clean, stale_days, usable_assets
from msbench.data.frequency import drop_sparse_start
from msbench.errors import InputError
from msbench.notes import collecting
from msbench.states.label_filter import LabelFilter, filter_of

# Room for single precision, whose last bits vary with the size of a matrix product.
_SAME = 1e-5


def training_returns(past: pd.DataFrame, recent: int) -> pd.DataFrame:
    """Return complete log returns to fit on, of the assets that traded in the `recent` rows."""
    with collecting(quiet=True):  # each refit would repeat the notes
        window = drop_sparse_start(past)
        assets = usable_assets(window.iloc[-recent:])
        if assets.empty:
            raise InputError("no asset has prices that move from its start to its end.")
        return clean(window[assets]).bounded


def signal_returns(returns: pd.DataFrame) -> pd.DataFrame:
    """Return complete log returns to filter, without stale days; row t uses rows up to t only."""
    return bound_causally(returns)[~stale_days(returns)]


class LiveFilter:
    """Follows a fitted method: by its own `filter_proba`, or else by a filter of its `labels_`.

    A `filter_proba` that fails the check for look-ahead is an error, unless the method sets
    `from_predict`: `predict` promises no causality, so the filter of labels then takes its place.

    Attributes
    ----------
    own : whether the filter is the method's. If so, each use checks it for look-ahead.
    labels : the state of each training row, or -1.
    transition : the method's `transition_`, or else that of its labels.
    """

    def __init__(self, fitted: Any, training: pd.DataFrame) -> None:
        self.labels = np.asarray(fitted.labels_)
        self._filter = filter_of(fitted, training, needs="filter_proba")
        self.own = self._filter is fitted
        self._on_trial, self._training = getattr(fitted, "from_predict", False), training
        if hasattr(self._filter, "transition_"):
            self.transition: Floats = self._filter.transition_
        else:
            n_states = self.labels.max() + 1
            if not self._on_trial:
                n_states = self._probabilities(training).shape[1]
            self.transition = estimated_transition(self.labels[self.labels >= 0], n_states)[0]

    def follow(self, signals: pd.DataFrame, dates: pd.Index) -> Floats:
        """Return the states' probabilities on each of `dates`, from `signals` up to that date.

        A date that is not among the signals repeats the one before it.
        """
        known = signals.loc[self._training.index[0] : dates[-1], self._training.columns]
        rows = known.index.searchsorted(dates, side="right") - 1
        if self._on_trial:
            with suppress(Exception):  # such as a `predict` that takes only the fitted rows
                return self._checked(known, rows)
            self._filter = LabelFilter().fit(self._training, self.labels)
            self.own = self._on_trial = False
        return self._checked(known, rows)

    def _checked(self, known: pd.DataFrame, rows: Indices) -> Floats:
        with charged() if self.own else nullcontext():
            probabilities = self._probabilities(known)
        if self.own:
            self._refuse_look_ahead(known, probabilities, rows[0])
        return probabilities[rows].round(9)  # The last bits vary with the number of rows.

    def _probabilities(self, returns: pd.DataFrame) -> Floats:
        found = np.asarray(self._filter.filter_proba(returns), dtype=np.float64)
        if found.ndim != 2 or len(found) != len(returns) or found.shape[1] <= self.labels.max():
            raise InputError(
                f"filter_proba should give a row for each of {len(returns):,} days and a column "
                f"for each of {self.labels.max() + 1} states, but gave the shape {found.shape}."
            )
        by_state = found.T.copy()  # NumPy is slow along a short last axis.
        if (bad := ~((by_state.min(axis=0) >= 0) & (abs(by_state.sum(axis=0) - 1) < 1e-3))).any():
            raise InputError(
                f"filter_proba gave {found[bad.argmax()].round(3).tolist()} for "
                f"{day(returns.index[bad.argmax()])}; probabilities are from 0 to 1 and sum to 1."
            )
        return found

    def _refuse_look_ahead(self, known: pd.DataFrame, whole: Floats, first_new: int) -> None:
        """Raise an error if dropping later rows changes the probabilities of earlier ones.

        The rows are cut at the first new one, at the largest change of state, and on either side
        of the wildest day. Look-ahead may show only there: a confident method changes its answer
        only near a switch, and another may use later rows only around a shock.

        A `predict` is also cut at every new row. It is often a smoother, whose labels differ from
        causal ones on a few rows only.
        """
        half = len(known) // 2
        moves = abs(np.diff(whole[half:-1], axis=0)).sum(axis=1)
        wildest = first_new + int(np.square(known.to_numpy()[first_new:]).sum(axis=1).argmax())
        cuts = {first_new, half + 1 + int(moves.argmax()), wildest - 1, wildest}
        cuts.update(range(first_new, len(known)) if self._on_trial else ())
        for last in sorted(cuts - {-1, len(known) - 1}):
            gaps = abs(self._probabilities(known.iloc[: last + 1]) - whole[: last + 1])
            if gaps.max() <= _SAME:
                continue
            if abs(self._probabilities(known) - whole).max() > _SAME:
                raise InputError(
                    "filter_proba gives other probabilities for the same rows when called again, "
                    "so it cannot be checked for look-ahead. Seed it, and keep no state in it."
                )
            worst = known.index[gaps.max(axis=1).argmax()]
            raise InputError(
                f"look-ahead: filter_proba's answer for {day(worst)} moves by "
                f"{gaps.max():.2g} when the rows after {day(known.index[last])} are cut off. "
                "Each row may use only itself and the rows before it."
            )
