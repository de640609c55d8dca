import numpy as np
import pytest

from msbench._numerics import cholesky


def definite(size):
    rows = np.random.default_rng(size).normal(size=(size, size + 3))
    return rows @ rows.T


@pytest.mark.parametrize("size", [1, 2, 5, 7, 48, 49])
def test_factors_and_solves_match_numpy(size):
    matrix, vector = definite(size), np.arange(1.0, size + 1)
    root = cholesky.factorise(np.tril(matrix))
    np.testing.assert_allclose(np.tril(root), np.linalg.cholesky(matrix), atol=1e-12)
    np.testing.assert_allclose(cholesky.multiply(np.tril(matrix), vector), matrix @ vector)
    solved, inverse = vector.copy(), np.zeros((size, size))
    cholesky.solve(root, solved)
    np.testing.assert_allclose(matrix @ solved, vector)
    cholesky.invert_transposed(root, inverse)
    np.testing.assert_allclose(inverse @ inverse.T @ matrix, np.eye(size), atol=1e-9)


@pytest.mark.parametrize("size", [3, 60])
@pytest.mark.parametrize("fault", ["copy", "negative", "zero", "nan"])
def test_a_matrix_that_is_not_definite_has_no_factor(size, fault):
    matrix = definite(size)
    matrix[-1], matrix[:, -1] = matrix[0], matrix[0]
    matrix[-1, -1] = {"copy": matrix[0, 0], "negative": -1, "zero": 0, "nan": np.nan}[fault]
    assert cholesky.factorise(matrix).size == 0


def test_a_pivot_lost_to_rounding_is_raised_in_place():
    matrix = np.ones((3, 3))
    cholesky.factorise_in_place(matrix)
    assert (matrix.diagonal() > 0).all()
    np.testing.assert_allclose(np.tril(matrix) @ np.tril(matrix).T, np.ones((3, 3)))
