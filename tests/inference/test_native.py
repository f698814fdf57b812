import numpy as np
import pytest
from numba import types
from scipy import special as scipy

from pmprog.inference.nuts import Density, Effort, density_signature, run_chains
from pmprog.native import special
from pmprog.native.arrays import floats, lanes
from pmprog.native.bundle import Bundle, BundleType
from pmprog.native.compiling import routine
from pmprog.native.lanes import WIDTH

TABLE = BundleType(x=lanes(), out=lanes(2))
NORMAL = BundleType(sd=floats())
GAMMA = BundleType(shape=floats())


@routine(types.float64(TABLE))
def tabulate(d):
    for i in range(len(d.x)):
        d.out[0, i] = special.exp(d.x[i])
        positive = d.out[4, i] = special.exp(0.05 * d.x[i])
        d.out[1, i] = special.log(d.out[0, i])
        stirling, product, digamma = special.log_gamma_parts(
            positive, special.log(positive + special.SHIFT)
        )
        d.out[2, i] = stirling - special.log(product)
        d.out[3, i] = digamma
        d.out[5, i] = special.sigmoid(d.x[i])
        d.out[6, i] = special.log_normal_cdf(d.x[i] * d.x[i] * d.x[i] * 1e-4)
    return 0.0


@routine(density_signature(NORMAL))
def normal(n, x, gradient, value, d):
    value[0] = 0.0
    for i in range(len(d.sd)):
        gradient[i] = -x[i] / d.sd[i] ** 2
        value[0] += 0.5 * x[i] * gradient[i]
    return 0


@routine(density_signature(GAMMA))
def log_of_gamma(n, x, gradient, value, d):
    value[0] = 0.0
    for i in range(len(d.shape)):
        gradient[i] = d.shape[i] - np.exp(x[i])
        value[0] += d.shape[i] * x[i] - np.exp(x[i])
    return 0


def test_lane_functions_match_scipy():
    x = np.linspace(-290, 290, 500 * WIDTH).reshape(-1, WIDTH)
    out = np.zeros((7, *x.shape))
    Bundle(TABLE, x=x, out=out).run(tabulate)
    positive = out[4]
    np.testing.assert_allclose(out[0], np.exp(x), rtol=2e-12)
    np.testing.assert_allclose(out[1], np.log(out[0]), atol=2e-13, rtol=1e-15)
    log_gamma = out[2] + 0.5 * np.log(2 * np.pi)
    np.testing.assert_allclose(log_gamma, scipy.gammaln(positive), atol=1e-9, rtol=1e-12)
    np.testing.assert_allclose(out[3], scipy.digamma(positive), atol=2e-9, rtol=1e-12)
    np.testing.assert_allclose(out[5], scipy.expit(x), rtol=3e-12)
    np.testing.assert_allclose(out[6], scipy.log_ndtr(x**3 * 1e-4), atol=1e-10, rtol=1e-14)


def test_a_field_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="shape"):
        Bundle(TABLE, x=np.zeros((3, WIDTH + 1)))


def test_nuts_samples_a_normal_and_does_not_depend_on_cores():
    sd = np.array([0.1, 1.0, 30.0])
    densities = [Density(normal, Bundle(NORMAL, sd=sd))] * 4
    one, two = (
        run_chains(
            densities, np.ones((4, 3)), Effort(200, 1000, thin=2), np.random.default_rng(0), cores=n
        )
        for n in (1, 2)
    )
    np.testing.assert_array_equal(one.positions, two.positions)
    np.testing.assert_allclose(one.positions.std((0, 1)), sd, rtol=0.05)
    assert one.stats["diverging"].shape == (4, 1000)


@pytest.mark.parametrize("max_step", [0.3, 0.52, 1.15])
def test_nuts_is_exact_for_a_density_that_is_not_normal(max_step):
    """Its integrator assumes a normal, which must cost efficiency alone."""
    shape = np.geomspace(1, 20, 19)
    densities = [Density(log_of_gamma, Bundle(GAMMA, shape=shape))] * 4
    effort = Effort(200, 20_000, max_step=max_step)
    x = run_chains(densities, np.zeros((4, 19)), effort, np.random.default_rng(0)).positions
    levels = scipy.gammainc(shape, np.exp(x))
    for level in (0.01, 0.1, 0.5, 0.9, 0.99):
        batches = (levels < level).reshape(80, -1, 19).mean(1)
        errors = (batches.mean(0) - level) / (batches.std(0, ddof=1) / np.sqrt(80))
        assert np.abs(errors).max() < 4.5 and abs(errors.mean()) < 1
