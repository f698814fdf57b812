import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
from scipy.special import expit

from pmprog import LinearModel, LogisticModel

G, V0 = np.array([0.5, 1.0, 4.0]), np.array([0.02, 0.05, 0.1])
RT = np.array([[0.0, 1.0, np.nan, 1e5], [-1e5, -3.0, 0.0, 2.0]])
SHIFTS = np.array([[0.0, 0.0, 0.0], [0.1, -0.2, 0.05]])


@pytest.mark.parametrize("symbolic", [(), ("rt",), ("g",), ("rt", "space_shifts", "v0", "g")])
def test_the_curve_follows_its_equation_and_nan_stays_in_place(symbolic):
    given = {"rt": RT, "space_shifts": SHIFTS, "v0": V0, "g": G}
    given |= {name: pt.as_tensor(given[name]) for name in symbolic}
    found = LogisticModel.model_with_sources(metric=LogisticModel.metric(g=given["g"]), **given)
    found = found.eval(mode="FAST_COMPILE") if symbolic else found
    assert found.shape == (2, 4, 3)
    for i, j, k in np.ndindex(found.shape):
        logit = [4.5, 4, 6.25][k] * (V0[k] * RT[i, j] + SHIFTS[i, k]) - np.log(G[k])
        assert found[i, j, k] == pytest.approx(expit(logit), nan_ok=True)


def test_the_linear_curve_follows_its_equation():
    metric = LinearModel.metric(g=G)
    found = LinearModel.model_with_sources(rt=RT, space_shifts=SHIFTS, metric=metric, v0=V0, g=G)
    np.testing.assert_allclose(found[1, 3], G + 2 * V0 + SHIFTS[1])


VISITS = pd.DataFrame(
    {
        "ID": list("aaabbc"),
        "TIME": [60.0, 61, 62, 70, 72, 80],
        "usual": [0.1, 0.2, 0.3, 0.4, 0.5, 0.7],
        "once": [0.2, None, None, 0.3, None, 0.4],
        "flat": [0.001, 0.001, 0.001, 0.002, 0.002, 0.0],
    }
)


def initial(method="default", sources=2, seed=None):
    model = LogisticModel(
        ["usual", "once", "flat"], sources, initialization_method=method, classic=True
    )
    return model._compute_initial_values_for_model_parameters(VISITS, seed=seed)


def test_default_initial_values_are_averages_over_subjects():
    spread = VISITS["TIME"].std(ddof=0)
    expected = {
        "log_g_mean": np.log(1 / np.array([0.45, 0.3, 0.01]) - 1),
        "log_v0_mean": np.log([0.075, 0.01, 0.01 / spread]),
        "tau_mean": (61 + 71 + 80) / 3,
        "tau_std": spread,
        "xi_std": 0.5,
        "noise_std": np.full(3, 0.1),
        "betas_mean": np.zeros((2, 2)),
    }
    assert initial().keys() == expected.keys()
    for name, value in initial().items():
        np.testing.assert_allclose(value, expected[name], strict=True)
    assert "betas_mean" not in initial(sources=0)


def test_random_initial_values_scatter_as_the_subjects_do():
    samples = pd.DataFrame([initial("random", seed=seed) for seed in range(100)])
    level = expit(-np.stack(samples["log_g_mean"]))
    for values, mean, sd in [
        (samples["tau_mean"], 212 / 3, np.std([61, 71, 80])),
        (level[:, 0], 0.45, np.std([0.2, 0.45, 0.7])),
        (np.exp(np.stack(samples["log_v0_mean"])[:, 0]), 0.075, 0.025),
        (np.stack(samples["betas_mean"]), 0, 1),
    ]:
        assert np.mean(values) == pytest.approx(mean, abs=0.4 * sd)
        assert np.std(values) == pytest.approx(sd, rel=0.3)
    np.testing.assert_allclose(level[:, 2], 0.01)
    assert set(samples["xi_std"]) == {0.5}
    assert initial("random", seed=3)["tau_mean"] == samples["tau_mean"][3]


def test_the_method_does_not_move_the_priors():
    default, random = (
        LogisticModel(initialization_method=m, classic=True) for m in ("default", "random")
    )
    assert default.prior_table(VISITS) == random.prior_table(VISITS)
