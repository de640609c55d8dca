"""The lasso's exact path, by least angle regression. Loops only; they trust `baselines.py`.

Nested lags are so collinear that coordinate descent takes thousands of passes at small penalties.
`root` is the upper Cholesky factor of the products of the covariates in use.
"""

import math

import numpy as np

from msbench._arrays import Floats
from msbench._jit import kernel
from msbench.regression._vector_kernels import add, add_rows, dot

# A covariate is redundant when those in use leave less than this share of it unexplained.
_REDUNDANT = 1e-10


@kernel
def _solve_transposed(root: Floats, vector: Floats, size: int) -> None:
    for i in range(size):
        vector[i] /= root[i, i]
        add(vector[i + 1 : size], -vector[i], root[i, i + 1 :])


@kernel
def _remove(root: Floats, leaving: int, size: int) -> None:
    """Delete a column, and rotate the rows below it back into a triangle."""
    for i in range(size):
        for j in range(np.uint64(max(leaving, i - 1)), np.uint64(size - 1)):
            root[i, j] = root[i, j + np.uint64(1)]
    for i in range(leaving, size - 1):
        length = math.hypot(root[i, i], root[i + 1, i])
        cosine, sine = root[i, i] / length, root[i + 1, i] / length
        for j in range(np.uint64(i), np.uint64(size - 1)):
            upper, lower = root[i, j], root[i + 1, j]
            root[i, j], root[i + 1, j] = (
                cosine * upper + sine * lower,
                cosine * lower - sine * upper,
            )


@kernel
def lasso_path(products: Floats, correlations: Floats, penalties: Floats) -> Floats:
    """Minimise `b @ products @ b / 2 - b @ correlations + penalty * sum(abs(b))` over b.

    `penalties` fall, and the result is (penalty, covariate). `correlations` is overwritten.
    """
    n_cells = correlations.size
    path, coef = np.zeros((penalties.size, n_cells)), np.zeros(n_cells)
    root, column = np.empty((n_cells, n_cells)), np.empty(n_cells)
    direction, pull = np.empty((1, n_cells)), np.empty((1, n_cells))
    used, first = np.empty(n_cells, dtype=np.int64), np.zeros(1, dtype=np.int64)
    barred = np.zeros(n_cells, dtype=np.int64)  # 1 while in use, and 2 while redundant
    size, done, penalty = np.int64(0), 0, penalties[0]
    for cell in range(n_cells):
        # The method takes one event at a time, so ties, as in whole numbers, are broken.
        correlations[cell] += 1e-9 * penalties[-1] * math.sin(cell * cell + 1)
        penalty = max(penalty, abs(correlations[cell]))

    while done < penalties.size:
        # As the penalty falls by a step, the coefficients move by that step along `direction`.
        for i in range(size):
            direction[0, i] = math.copysign(1.0, correlations[used[i]])
        _solve_transposed(root, direction[0], size)
        for i in range(size - 1, -1, -1):
            later = dot(direction[0, i + 1 : size], root[i, i + 1 :])
            direction[0, i] = (direction[0, i] - later) / root[i, i]
        for cell in range(n_cells):
            pull[0, cell] = 0.0
        add_rows(pull, first, direction, products, used[:size], n_cells)

        step, entering, leaving = penalty - penalties[done], -1, -1
        for cell in range(n_cells):
            for sign in (1.0, -1.0):
                gap, closing = penalty - sign * correlations[cell], 1 - sign * pull[0, cell]
                if not barred[cell] and closing > _REDUNDANT and gap < step * closing:
                    step, entering = max(gap / closing, 0.0), cell
        for i in range(size):
            if 0 < -coef[used[i]] / direction[0, i] < step:
                step, leaving = -coef[used[i]] / direction[0, i], i
        penalty -= step
        add(correlations, -step, pull[0])
        for i in range(size):
            coef[used[i]] += step * direction[0, i]

        if leaving >= 0:
            coef[used[leaving]], barred[used[leaving]] = 0.0, 0
            for cell in range(n_cells):
                barred[cell] %= 2
            _remove(root, leaving, size)
            size -= 1
            for i in range(leaving, size):
                used[i] = used[i + 1]
        elif entering >= 0:
            for i in range(size):
                column[i] = products[entering, used[i]]
            _solve_transposed(root, column, size)
            rest = products[entering, entering] - dot(column[:size], column)
            barred[entering] = 1 if rest > _REDUNDANT * products[entering, entering] else 2
            if barred[entering] == 1:
                for i in range(size):
                    root[i, size] = column[i]
                root[size, size], used[size] = math.sqrt(rest), entering
                size += 1
        else:
            add(path[done], 1.0, coef)
            done += 1
    return path
