"""The report of a fit: one self-contained HTML page."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pmprog.checking.comparison import Verdict
from pmprog.checking.verdicts import failures
from pmprog.report import chains, course, effects, events, individuals, predictive, samples, tables
from pmprog.report.axes import ROW, wrap
from pmprog.report.findings import PROB, findings, follows_equations
from pmprog.report.glossary import glossary
from pmprog.report.rendering import Frame, Image, draw, grid, write_page
from pmprog.report.treatment import arms, treatments, usual_horizon
from pmprog.results.description import describe, facts, feature_rows
from pmprog.results.files import PathLike
from pmprog.results.fit import Results
from pmprog.results.methods import methods
from pmprog.results.tables import summarize

MOST_FEATURES = 15
_LISTED = {"feature": MOST_FEATURES, "covariate": 10, "source": 6, "group": 10}
_WIDE = Frame(2, 3.0, top=0.15)


class Section(NamedTuple):
    title: str
    caption: str
    images: list[Image]


def _sampled(n: int, most: int) -> str:
    return f" This shows a random sample of {most:,} of the {n:,} subjects." if n > most else ""


def _rows(names: list[str]) -> Frame:
    """Room for an interval plot with these labels."""
    longest = max(len(line) for name in names for line in wrap(name).split("\n"))
    return Frame(1 if longest > 24 else 2, 0.9 + ROW * len(names), 0.25 + 0.08 * longest, 0.15)


def _population_sections(fit: Results, names: list[str]) -> Iterator[Section]:
    if not follows_equations(fit):
        return
    spec, frames = fit.spec, grid(len(names))
    levels = {o.name: o.abnormal for o in spec.outcomes if o.abnormal is not None}
    declared = len(levels)
    caption = f"The curve of the typical subject{', untreated' * bool(spec.regimens)}."
    if fit.cohort:
        caption += " Each grey line is a subject, shifted and stretched onto that subject's clock."
        if any(t.relieves for t in spec.treatments) or spec.adjustments or spec.groups:
            caption += " They are as measured, with any relief, adjustment or group's offset."
        caption += _sampled(len(fit.cohort), samples.MOST_LINES)
    if course.varies(fit):
        caption += " The light band holds 90% of subjects' own curves."
        caption += " Their own slopes and drift come on top." * bool(fit.population.model.states)
    if levels:
        caption += " A dashed line is the clinical threshold."
    yield Section("Typical course", caption, draw(partial(course.curves, fit, names), frames))
    if levels := dict(list(levels.items())[:MOST_FEATURES]):
        labels = course.threshold_labels(fit, levels)
        yield Section(
            "Order of features",
            f"When the typical subject reaches each threshold, with {PROB:.0%} intervals. A hollow "
            "point is an extrapolation."
            + f" The first {MOST_FEATURES} are shown."
            * (len(levels) < declared),
            draw(partial(course.ordering, fit, levels, prob=PROB), [_rows(labels)]),
        )
    if spec.covariates:
        labels = list(effects.steps(spec.covariates))
        yield Section(
            "Covariate effects",
            f"Each with the others held equal, and with {PROB:.0%} intervals. They are "
            "associations, and need not be causes.",
            draw(partial(course.covariates, fit, prob=PROB), [_rows(labels)] * 2),
        )
        name = next(iter(spec.covariates.sources))
        yield Section(
            f"Typical course by {name}",
            "With 90% intervals, and any other covariates at their mean or commonest level. "
            "plots.curves(fit, by=...) draws this for any covariate.",
            draw(partial(course.curves, fit, names, by=name), frames),
        )
    if spec.n_subtypes > 1:
        yield Section(
            "Subtypes",
            "The typical subject of each subtype, with 90% intervals and the subtype's share.",
            draw(partial(course.subtypes, fit, names), frames),
        )


def _cohort_sections(fit: Results, names: list[str]) -> Iterator[Section]:
    if not fit.cohort:
        return
    sampled = _sampled(len(fit.cohort), samples.MOST_POINTS)
    yield Section(
        "Timing and speed",
        f"Each point is a subject. Further left is earlier, and higher is faster.{sampled}",
        draw(partial(individuals.speeds, fit.subjects), [_WIDE]),
    )
    if not follows_equations(fit):
        return
    if (record := fit.cohort.events) and not (fit.spec.edit and fit.spec.edit.reads_subjects):
        yield Section(
            "Predicted and observed events",
            "Steps are what happened to the subjects at risk. Dashed curves, with 90% intervals, "
            "are predicted from first visits and covariates alone, without a subject's own event "
            "record." + _sampled(int((record.end > record.entry).sum()), samples.MOST_POINTS),
            draw(partial(events.events, fit), [_WIDE]),
        )
    yield Section(
        "Does the model reproduce the data?",
        "A posterior predictive check by disease stage. Points are the mean and the 10th and 90th "
        "percentiles of the data; bands are where the model expects them nine times in ten. Points "
        f"far outside their bands show where it fits poorly.{sampled}",
        draw(partial(predictive.predictive, fit, names), grid(len(names))),
    )


def _arm_sections(fit: Results, names: list[str]) -> Iterator[Section]:
    yield Section(
        "Observed arms",
        "The mean of those who were measured, with a 95% interval. No model is involved, and "
        "drop-out is not allowed for.",
        draw(partial(arms, fit, names), grid(len(names))),
    )


def _chain_sections(fit: Results) -> Iterator[Section]:
    if len(fit.population) == 1:
        return
    names = chains.default_variables(fit)
    frames = [Frame(len(names), 2.1)] * len(names)
    caption = "One colour a chain. They should overlap, with no drift."
    yield Section("Traces", caption, draw(partial(chains.traces, fit, names), frames))
    caption = "Chains that agree have flat histograms, near the dashed line."
    yield Section("Ranks", caption, draw(partial(chains.ranks, fit, names), frames))


def _parameters(fit: Results) -> list[list[str]]:
    """Rows of text, the header first."""
    hidden = [n for n, v in fit.population.model.variables.items() if v.role == "logarithm"]
    names = [name for name in fit.population_variables if name not in hidden]
    first = {dim: slice(most) for dim, most in _LISTED.items()}
    draws = fit.idata["posterior"].to_dataset()[names].isel(first, missing_dims="ignore")
    table = summarize(draws, PROB)
    formats = dict.fromkeys(("mean", "sd", "lower", "upper"), ".4g")
    formats |= {"sd": ".2g", "r_hat": ".3f", "ess_bulk": ".0f"}
    formats = formats if len(fit.population) > 1 else {"mean": ".4g"}
    rows = [
        [name, *("" if np.isnan(row[key]) else format(row[key], f) for key, f in formats.items())]
        for name, row in table.to_dict("index").items()
    ]
    return [["parameter", *formats], *rows]


def write_report(
    fit: Results, path: PathLike, checks: Sequence[Verdict] = (), horizon: float | None = None
) -> None:
    """Checks, findings, plots, parameters, data and chains. It needs no network and shows no ID."""
    described, names = describe(fit.spec, fit.cohort, fit.notes), fit.spec.names[:MOST_FEATURES]
    treated = treatments(fit, usual_horizon(fit) if horizon is None else horizon)
    write_page(
        path,
        "report.html",
        spec=fit.spec,
        diagnostics=fit.diagnostics,
        described=described,
        checks=len(checks),
        failures=failures(checks),
        treated=treated,
        arms=list(_arm_sections(fit, names)) if treated and treated.has_arms else [],
        glossary=glossary(fit.population_variables),
        overview=tables.overview(fit),
        hazards=tables.hazards(fit),
        at_entry=tables.at_entry(fit),
        methods=methods(fit, checks),
        prob=f"{PROB:.0%}",
        findings=findings(fit, described),
        cut={dim: most for dim, most in _LISTED.items() if len(fit.spec.coords[dim]) > most},
        sections=[*_population_sections(fit, names), *_cohort_sections(fit, names)],
        parameters=_parameters(fit),
        facts=facts(described),
        features=feature_rows(described),
        chains=list(_chain_sections(fit)),
    )
