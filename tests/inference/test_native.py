import numpy as np
import pytest
from scipy import special as scipy

from pmprog.inference.nuts import DENSITY_ARGUMENTS, Density, Effort, run_chains
from pmprog.native import special
from pmprog.native.code import FLOAT, LANES, POINTER, WIDTH, Array, loop
from pmprog.native.routines import routine, run
from pmprog.native.structs import Fields, Struct

TABLE = Fields(x=(LANES, 1), out=(LANES, 2))
NORMAL = Fields(sd=(FLOAT, 1))
GAMMA = Fields(shape=(FLOAT, 1))


@routine(POINTER)
def tabulate(data):
    d = TABLE.read(data)
    for i in loop(d.x.shape[0]):
        d.out[0, i] = special.exp(d.x[i])
        positive = d.out[4, i] = special.exp(0.05 * d.x[i])
        d.out[1, i] = special.log(d.out[0, i])
        d.out[2, i], d.out[3, i] = special.log_gamma(positive), special.digamma(positive)
        d.out[5, i] = special.sigmoid(d.x[i])
        d.out[6, i] = special.log_normal_cdf(d.x[i] * d.x[i] * d.x[i] * 1e-4)
        d.out[7, i] = special.log(d.x[i])


@routine(*DENSITY_ARGUMENTS)
def normal(n, *pointers):
    (x, gradient, value), d = (Array(p, FLOAT) for p in pointers[:3]), NORMAL.read(pointers[3])
    value[0] = 0.0
    for i in loop(n):
        gradient[i] = -x[i] / (d.sd[i] * d.sd[i])
        value[0] += 0.5 * x[i] * gradient[i]


@routine(*DENSITY_ARGUMENTS)
def log_of_gamma(n, *pointers):
    (x, gradient, value), d = (Array(p, FLOAT) for p in pointers[:3]), GAMMA.read(pointers[3])
    value[0] = 0.0
    for i in loop(n):
        gradient[i] = d.shape[i] - special.exp(x[i])
        value[0] += d.shape[i] * x[i] - special.exp(x[i])


def test_lane_functions_match_scipy():
    x = np.linspace(-290, 290, 500 * WIDTH).reshape(-1, WIDTH)
    out = np.zeros((8, *x.shape))
    run(tabulate, Struct(TABLE, x=x, out=out))
    positive = out[4]
    np.testing.assert_allclose(out[0], np.exp(x), rtol=2e-12)
    np.testing.assert_allclose(out[1], np.log(out[0]), atol=2e-13, rtol=1e-15)
    np.testing.assert_allclose(out[2], scipy.gammaln(positive), atol=1e-9, rtol=1e-12)
    np.testing.assert_allclose(out[3], scipy.digamma(positive), atol=2e-9, rtol=1e-12)
    np.testing.assert_allclose(out[5], scipy.expit(x), rtol=3e-12)
    np.testing.assert_allclose(out[6], scipy.log_ndtr(x**3 * 1e-4), atol=1e-10, rtol=1e-14)
    np.testing.assert_array_equal(np.isnan(out[7]), x < 0)


def test_a_field_of_the_wrong_shape_is_refused():
    with pytest.raises(ValueError, match="shape"):
        Struct(TABLE, x=np.zeros((3, WIDTH + 1)))


def test_nuts_samples_a_normal_and_does_not_depend_on_cores():
    sd = np.array([0.1, 1.0, 30.0])
    densities = [Density(normal, Struct(NORMAL, sd=sd))] * 4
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
    densities = [Density(log_of_gamma, Struct(GAMMA, shape=shape))] * 4
    effort = Effort(200, 20_000, max_step=max_step)
    x = run_chains(densities, np.zeros((4, 19)), effort, np.random.default_rng(0)).positions
    levels = scipy.gammainc(shape, np.exp(x))
    for level in (0.01, 0.1, 0.5, 0.9, 0.99):
        batches = (levels < level).reshape(80, -1, 19).mean(1)
        errors = (batches.mean(0) - level) / (batches.std(0, ddof=1) / np.sqrt(80))
        assert np.abs(errors).max() < 4.5 and abs(errors.mean()) < 1
