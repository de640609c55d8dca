"""The jump model of Shu, Yu and Mulvey (2024), as a plug-in with a filter of its own."""

from itertools import accumulate

import numpy as np
import pandas as pd

from msbench.states import JumpModel

PENALTIES = (0, 5, 15, 35, 70, 150)


def features(index):
    """Downside deviation and two Sortino ratios, each from the past alone."""

    def average(values, half_life):
        return values.ewm(halflife=half_life, min_periods=20).mean()

    def downside(half_life):
        return np.sqrt(average(index.clip(upper=0) ** 2, half_life))

    return pd.concat([downside(10), *(average(index, h) / downside(h) for h in (20, 60))], axis=1)


class JumpOverlay:
    def fit(self, returns):
        index = pd.Series(returns.mean(axis=1))
        known = features(index).dropna()
        self.mean, self.scale = known.mean(), known.std(ddof=0)
        self.centres = {}
        for penalty in PENALTIES:
            model = JumpModel(2, features="columns", switch_penalty=penalty, random_state=0)
            earned = index[known.index].groupby(model.fit(known.to_numpy()).labels_).sum()
            self.centres[penalty] = model.centres_[[earned.idxmax(), earned.idxmin()]]
        return self

    def filter_proba(self, returns):
        index = pd.Series(returns.mean(axis=1))
        days = ((features(index) - self.mean) / self.scale).fillna(0).to_numpy()
        held = pd.DataFrame({penalty: self.bullish(days, penalty) for penalty in PENALTIES})
        net = held.shift(2).mul(index, axis=0) - 0.001 * held.diff().abs().shift(2)
        past = net.rolling(8 * 252, min_periods=21)
        monthly = (past.mean() / past.std()).fillna(0).to_numpy().argmax(axis=1)[::21]
        bull = held.to_numpy()[index.index, monthly[index.index // 21]]
        return np.column_stack([bull, 1 - bull])

    def bullish(self, days, penalty):
        """Whether the cheapest path up to each day ends in the bull state."""
        bull, bear = (((days - centre) ** 2).sum(axis=1) / 2 for centre in self.centres[penalty])
        lead = accumulate(bear - bull, lambda last, new: new + max(-penalty, min(last, penalty)))
        return (np.fromiter(lead, float) >= 0).astype(float)
