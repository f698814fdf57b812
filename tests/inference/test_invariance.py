"""How a table is arranged, and the units of its times, do not change the answers."""

from functools import cache

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pmprog import LogisticModel
from tests.simulator import Truth

TABLE = Truth(("gaussian",) * 3).cohort(30, 5, empty=0.1)[0]
QUICK = settings(max_examples=4, deadline=None, derandomize=True, database=None)


def answers(table, scale=1.0, shift=0.0, rename=str):
    """Draws, in the original table's terms, of the spreads, noise and crossing times."""
    fit = LogisticModel(source_dimension=1, classic=True).fit(table, seed=0, progress=False)
    assert fit.diagnostics.converged
    draws, ids = fit.idata["posterior"], [rename(name) for name in TABLE["ID"].unique()]
    columns = [draws["tau_std"].values.ravel() / scale, draws["xi_std"].values.ravel()]
    for name in ("y0", "y1", "y2"):
        columns.append(draws["noise_std"].sel(feature=name).values.ravel())
        columns.append((fit.subjects.crossing_draws(name, 0.5).sel(subject=ids) - shift) / scale)
    return np.column_stack(columns)


@cache
def original():
    return answers(TABLE)


def assert_same(draws):
    """With 400 effective draws, a quartile's Monte Carlo error is 5% of the range between them."""
    before, after = (np.quantile(x, [0.25, 0.5, 0.75], axis=0) for x in (original(), draws))
    assert (np.abs(after - before) < 0.25 * (before[2] - before[0])).all()


@QUICK
@given(st.integers(0, 10**6))
def test_order_of_rows(seed):
    np.testing.assert_array_equal(answers(TABLE.sample(frac=1, random_state=seed)), original())


@QUICK
@given(st.permutations(range(30)))
def test_names_of_subjects(order):
    def rename(name):
        return f"patient {order[int(name[1:])]}"

    assert_same(answers(TABLE.assign(ID=TABLE["ID"].map(rename)), rename=rename))


@QUICK
@given(st.permutations(list(TABLE.columns)))
def test_order_of_columns(columns):
    assert_same(answers(TABLE[columns]))


@QUICK
@given(st.sampled_from([365.25, 1 / 100, 3e7]), st.floats(-100, 2000))
def test_origin_and_unit_of_time(scale, origin):
    table = TABLE.assign(TIME=(TABLE["TIME"] + origin) * scale)
    assert_same(answers(table, scale, origin * scale))


def test_a_bend_in_a_covariates_effect_is_found_whether_or_not_it_is_centred():
    visits = Truth(("gaussian",) * 2, tau_std=2).cohort(100)[0]
    visits["age"] = 70 + (visits["noise"] - 50) / 2
    visits["TIME"] -= 0.08 * (visits["age"] - 70) ** 2
    for formula in ("age + I(age**2)", "age + I((age - 70)**2)"):
        fit = LogisticModel(["y0", "y1"], 1, formula, classic=True).fit(
            visits, seed=0, progress=False
        )
        bend = fit.population.values["tau_effect"][:, 1]
        assert fit.diagnostics.converged and bend.std() < 0.015
        assert abs(bend.mean() + 0.08) < 3 * bend.std()
