"""GJR-GARCH(1, 1) volatility (Glosten, Jagannathan and Runkle 1993), one model per column.

After a return r with forecast variance h, the next variance is

    level * (1 - persistence) + (rise if r >= 0 else fall) * r**2 + memory * h.

A NaN is a gap: the forecast moves on as it would on average. The mean is taken as zero.
"""

from typing import NamedTuple, Self

import numpy as np

from msbench._arrays import Floats, Integers
from msbench._jit import kernel

# The search runs in a box: persistence, the share of it that is news, and the news' asymmetry.
_LOWEST = (0.0, 0.0, -1.0)
_HIGHEST = (0.999, 1.0, 1.0)
# A weak prior around a typical daily series settles what a short or calm one leaves open.
_TYPICAL = (0.97, 0.07, 0.3)
_PRIOR_PRECISION = (4.0, 16.0, 1.0)
_NEGLIGIBLE_GAIN = 1e-3  # in log-likelihood
_MOST_STEPS = 50


class GJR(NamedTuple):
    """GJR-GARCH(1, 1) models of volatility, one for each column of returns.

    Attributes
    ----------
    level : ndarray of shape (columns,)
        The variance in the long run.
    rise, fall : ndarray of shape (columns,)
        The weight of the last squared return in the next variance, after a rise and after a fall.
    memory : ndarray of shape (columns,)
        The weight of the last variance.

    Examples
    --------
    >>> returns = np.random.default_rng(0).normal(0, 0.01, (500, 2))
    >>> model = GJR.fit(returns[:400])
    >>> past = model.filter(returns[:400])
    >>> later = model.filter(returns[400:], start=past[-1])
    >>> bool((later == model.filter(returns)[400:]).all())
    True
    """

    level: Floats
    rise: Floats
    fall: Floats
    memory: Floats

    @classmethod
    def fit(cls, returns: Floats, dof: float = np.inf) -> Self:
        """Fit each column: `level` is its mean square, and the rest maximise the likelihood.

        Parameters
        ----------
        returns : ndarray of shape (rows, columns)
            Oldest first, with NaN for a gap. A column with nothing but zeros and gaps gets a level,
            and so a variance, of zero.
        dof : float
            The degrees of freedom, over 2, of a Student-t likelihood, which minds wild days less.
            The default is Gaussian.
        """
        series = np.ascontiguousarray(returns.T, dtype=np.float64)
        return cls(*_fit_columns(series, 1 / dof))

    @property
    def persistence(self) -> Floats:
        """The share of today's distance from `level` that is expected to be left tomorrow."""
        return (self.rise + self.fall) / 2 + self.memory

    def filter(self, returns: Floats, start: Floats | None = None) -> Floats:
        """Return each row's variance as forecast from earlier rows, and then the next row's.

        Parameters
        ----------
        returns : ndarray of shape (rows, columns)
            Oldest first, with NaN for a gap.
        start : ndarray of shape (columns,), optional
            The first row's variances. The default is `level`.

        Returns
        -------
        ndarray of shape (rows + 1, columns)
            Pass the last row as `start` to carry on.
        """
        variances = np.empty((len(returns) + 1, len(self.level)))
        variances[0] = self.level if start is None else start
        _filter(np.ascontiguousarray(returns, dtype=np.float64), np.array(self), variances)
        return variances

    def forecast(self, variance: Floats, horizon: int | Integers) -> Floats:
        """Return the variance of the sum of `horizon` rows, given the `variance` of the first."""
        lasting = (1 - self.persistence**horizon) / (1 - self.persistence)
        return horizon * self.level + (variance - self.level) * lasting


@kernel
def _filter(returns: Floats, parameters: Floats, variances: Floats) -> None:
    level, rise, fall, memory = parameters[0], parameters[1], parameters[2], parameters[3]
    for t in range(len(returns)):
        for i in range(len(level)):
            value, variance, news = returns[t, i], variances[t, i], (rise[i] + fall[i]) / 2
            surprise = (fall[i] if value < 0 else rise[i]) * value * value
            shock = news * variance if np.isnan(value) else surprise
            variances[t + 1, i] = level[i] * (1 - news - memory[i]) + shock + memory[i] * variance


@kernel
def _loss(
    series: Floats, level: float, tail: float, point: Floats, slope: Floats, curvature: Floats
) -> float:
    """Return minus the log-posterior at `point`, and fill in its gradient and Fisher information.

    `tail` is one over the degrees of freedom. Variances are in units of `level`.
    """
    persistence, share, asymmetry = point[0], point[1], point[2]
    news, memory = persistence * share, persistence * (1 - share)
    variance, d0, d1, d2 = 1.0, 0.0, 0.0, 0.0
    g0 = g1 = g2 = c00 = c10 = c11 = c20 = c21 = c22 = loss = 0.0
    # Logarithms cost more than all the rest, so they are taken of running products.
    variances = tails = 1.0
    for value in series:
        if np.isnan(value):
            square, sign, carried = variance, 0.0, persistence
        else:
            square, sign, carried = value * value / level, -np.sign(value), memory
            inverse = 1 / variance
            ratio = square * inverse
            variances *= variance
            if tail > 0:
                spread = 1 + ratio * tail / (1 - 2 * tail)
                tails *= spread
                ratio *= (1 + tail) / ((1 - 2 * tail) * spread)
            else:
                loss += ratio
            if not 1e-100 < variances < 1e100 or tails > 1e100:
                loss += np.log(variances) + (np.log(tails) * (1 + 1 / tail) if tail > 0 else 0.0)
                variances = tails = 1.0
            e0, e1, e2 = d0 * inverse, d1 * inverse, d2 * inverse
            g0, g1, g2 = g0 + (1 - ratio) * e0, g1 + (1 - ratio) * e1, g2 + (1 - ratio) * e2
            c00, c10, c11 = c00 + e0 * e0, c10 + e1 * e0, c11 + e1 * e1
            c20, c21, c22 = c20 + e2 * e0, c21 + e2 * e1, c22 + e2 * e2
        shock = (1 + asymmetry * sign) * square
        d0 = share * shock + (1 - share) * variance - 1 + carried * d0
        d1 = persistence * (shock - variance) + carried * d1
        d2 = news * sign * square + carried * d2
        variance = 1 - persistence + news * shock + memory * variance
    loss += np.log(variances) + (np.log(tails) * (1 + 1 / tail) if tail > 0 else 0.0)
    slope[0], slope[1], slope[2] = g0 / 2, g1 / 2, g2 / 2
    information = (c00, c10, c20, c10, c11, c21, c20, c21, c22)
    for i in range(3):
        for j in range(3):
            curvature[i, j] = information[3 * i + j] / (2 + 6 * tail)
        loss += _PRIOR_PRECISION[i] * (point[i] - _TYPICAL[i]) ** 2
        slope[i] += _PRIOR_PRECISION[i] * (point[i] - _TYPICAL[i])
        curvature[i, i] += _PRIOR_PRECISION[i]
    return loss / 2


@kernel
def _scoring_step(point: Floats, slope: Floats, curvature: Floats, step: Floats) -> None:
    """Minimise the quadratic model of the loss within the box, one coordinate at a time."""
    step[:] = 0.0
    for _ in range(40):
        for i in range(3):
            pull = slope[i]
            for j in range(3):
                pull += curvature[i, j] * step[j]
            free = step[i] - pull / curvature[i, i]
            step[i] = min(max(free, _LOWEST[i] - point[i]), _HIGHEST[i] - point[i])


@kernel
def _fit_columns(columns: Floats, tail: float) -> Floats:
    fitted = np.empty((4, len(columns)))
    point, trial, step, slope = np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    curvature = np.empty((3, 3))
    for column in range(len(columns)):
        series = columns[column]
        total, count = 0.0, 0
        for value in series:
            if not np.isnan(value):
                total, count = total + value * value, count + 1
        level = total / max(count, 1)
        for i in range(3):
            point[i], step[i] = _TYPICAL[i], 0.0
        best = np.inf
        for _ in range(_MOST_STEPS if level > 0 else 0):
            for i in range(3):
                trial[i] = point[i] + step[i]
            loss = _loss(series, level, tail, trial, slope, curvature)
            if not loss <= best:
                for i in range(3):
                    step[i] /= 2
                continue
            best = loss
            for i in range(3):
                point[i] = trial[i]
            _scoring_step(point, slope, curvature, step)
            if -(slope[0] * step[0] + slope[1] * step[1] + slope[2] * step[2]) < _NEGLIGIBLE_GAIN:
                break
        news = point[0] * point[1]
        fitted[0, column], fitted[3, column] = level, point[0] - news
        fitted[1, column], fitted[2, column] = news * (1 - point[2]), news * (1 + point[2])
    return fitted
