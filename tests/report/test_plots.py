from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from pmprog import InputError, plots
from pmprog.report.axes import wrap
from pmprog.report.events import observed_incidence, predicted_incidence
from tests.report import fits

PLOTS = {
    **{name: getattr(plots, name) for name in ("covariates", "events", "ordering")},
    **{name: partial(getattr(plots, name), variables="v0") for name in ("traces", "ranks")},
    **{
        name: partial(getattr(plots, name), features=[fits.MATH, fits.LONG])
        for name in ("curves", "predictive", "subtypes")
    },
    "speeds": lambda fit, **options: plots.speeds(fit.subjects, **options),
    "subject": lambda fit, **options: plots.subject(
        fit.subjects, fits.SCRIPT, fits.MATH, **options
    ),
}


def line(ax, label):
    return next(one for one in ax.lines if one.get_label() == label).get_data()


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("name", [x for x in plots.__all__ if x != "arms"])  # it needs a trial
def test_each_plot_draws_on_the_axes_given_and_labels_them(awkward, name):
    figure = Figure()
    given = figure.subplots(1, 2)
    drawn = np.ravel(PLOTS[name](awkward, ax=given))
    figure.draw_without_rendering()  # raises if a name is parsed as math
    assert list(drawn) == list(given[: len(drawn)])
    assert all(ax.get_xlabel() and ax.has_data() for ax in drawn)
    assert not plt.get_fignums()


def test_curves_are_in_the_users_units(plain):
    ax = plots.curves(plain, "MMSE")
    plt.close(ax.figure)
    time, values = line(ax, "Typical")
    crossing = plain.ordering().loc["MMSE", "median"]
    assert np.interp(crossing, time, values) == pytest.approx(24, abs=0.2)


def test_a_subjects_visits_and_horizon_are_drawn(plain):
    ax = plots.subject(plain.subjects, "sim-002", "FAQ", horizon=4, ax=Figure().subplots())
    own = plain.cohort.take(np.array([1]))
    dots = next(one for one in ax.lines if one.get_marker() == "o")
    np.testing.assert_allclose(dots.get_xydata(), np.c_[own.time, 30 * own.y[:, 1]])
    assert ax.lines[0].get_xdata()[-1] == pytest.approx(own.time[-1] + 4)


def test_the_predictive_check_shows_a_wrong_model(plain):
    def inside(fit):
        ax = plots.predictive(fit, "FDG", prob=0.99, ax=Figure().subplots())
        edge, (x, y) = ax.collections[0].get_paths()[0].vertices, line(ax, "Data: mean")
        bounds = np.array([np.sort(edge[edge[:, 0] == stage, 1])[[0, -1]] for stage in x])
        return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))

    assert inside(plain) >= 0.75
    assert inside(fits.altered(plain, g=3 * plain.population.values["g"].mean(0))) <= 0.25


def test_observed_incidence_by_hand():
    times, found = observed_incidence(np.array([1.0, 2, 2, 3, 4]), np.array([0, 1, -1, 0, -1]), 2)
    assert times.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(found, [[0, 0], [0.2, 0], [0.2, 0.2], [0.5, 0.2], [0.5, 0.2]])


def test_predicted_events_use_nothing_after_the_first_visit(awkward):
    cohort, population = awkward.cohort, awkward.population.resized(20)
    later = np.diff(cohort.subject, prepend=-1) == 0
    other = replace(
        cohort,
        time=cohort.time + later,
        y=np.where(later[:, None], np.nan, cohort.y),
        events=cohort.events._replace(end=cohort.events.end + 9, cause=cohort.events.cause * 0),
    )
    first, second = (
        predicted_incidence(population, c, awkward.spec.causes, np.array([0.0, 5.0]))
        for c in (cohort, other)
    )
    np.testing.assert_array_equal(first, second)
    assert (first[:, 0] == 0).all() and 0.1 < first[:, 1].mean() < 0.4


def test_long_names_keep_both_ends():
    assert wrap(fits.LONG) == "Hippocampal volume as a share…\nnial volume, on the left side"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (plots.covariates, "covariates"),
        (plots.subtypes, "subtypes"),
        (plots.events, "event"),
        (partial(plots.curves, features="mmse?"), "not a feature"),
        (partial(plots.curves, features=[]), "nothing to plot"),
        (partial(plots.curves, ax=Figure().subplots()), "4 matplotlib axes"),
        (partial(plots.traces, variables="tau"), "not among the variables"),
        (lambda fit: plots.subject(fit.subjects, "nobody"), "'nobody' is not among"),
        (lambda fit: plots.subject(fit.subjects, "sim-001", horizon=-1), "none negative"),
    ],
)
def test_bad_requests_name_the_cause(plain, call, message):
    with pytest.raises(InputError, match=message):
        call(plain)


def test_a_subject_without_visits_cannot_be_plotted(plain):
    known = {"ID": ["a"], "tau": 70, "xi": 0, **{f"sources_{s}": 0 for s in range(3)}}
    with pytest.raises(InputError, match="no visit"):
        plots.subject(plain.subjects_from(pd.DataFrame(known)), "a")
