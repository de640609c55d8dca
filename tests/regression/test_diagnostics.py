import numpy as np
import pytest
from scipy.signal import lfilter

from msbench.regression.diagnostics import r_hat_and_ess


@pytest.mark.parametrize(("chains", "draws"), [(4, 500), (2, 101), (3, 20), (2, 8000)])
@pytest.mark.parametrize("memory", [-0.4, 0, 0.9, 0.995])
def test_diagnostics_match_arviz(memory, chains, draws, arviz):
    rng = np.random.default_rng(0)
    values = lfilter([1], [1, -memory], rng.standard_t(3, (chains, draws, 5)), axis=1)
    values[0, :, 1] += 3
    values[0, :, 2] *= 4
    values[..., 3] = values[..., 3].round()
    theirs = arviz.convert_to_dataset(values)
    r_hat, ess = r_hat_and_ess(values)
    np.testing.assert_allclose(r_hat, arviz.rhat(theirs)["x"], rtol=1e-6)
    np.testing.assert_allclose(ess, arviz.ess(theirs)["x"], rtol=1e-6)


def test_a_constant_has_no_diagnostics():
    assert np.isnan(r_hat_and_ess(np.ones((2, 10)))).all()
