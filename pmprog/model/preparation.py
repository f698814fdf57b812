"""From the user's settings and table to a checked model and cohort. Nothing compiles here."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from pmprog.arguments import positive, whole
from pmprog.data import rules
from pmprog.data.anchors import anchors_of
from pmprog.data.cohort import Cohort, to_cohort
from pmprog.data.covariates import (
    PLACES,
    Covariates,
    learn_covariates,
    subject_table,
    with_covariance,
    with_places,
)
from pmprog.data.disclosure import FEWEST
from pmprog.data.events import Event, learn_causes
from pmprog.data.features import DISCRETE, Feature
from pmprog.data.formulas import checked_formula, variables
from pmprog.data.names import find_column, fold, has_column
from pmprog.data.options import Reading
from pmprog.data.outcomes import OPEN, Outcome, resolve
from pmprog.data.treatments import Treatment
from pmprog.data.visits import ANCHOR_COLUMNS, MISSING_COVARIATES, read_visits
from pmprog.errors import InputError
from pmprog.model.circumstances import like_with_like, suited_to
from pmprog.model.columns import ColumnSummary, with_columns
from pmprog.model.composition import define, terms_of
from pmprog.model.initialization import METHODS, empirical_values
from pmprog.model.knots import with_knots
from pmprog.model.learning import learn_circumstances
from pmprog.model.priors import Prior
from pmprog.model.scales import first_visit_shows, learn_scales, values_at_events
from pmprog.model.spec import EXTRAS, Prepared, Spec
from pmprog.model.term import Term
from pmprog.model.terms.event import BY_STAGE
from pmprog.model.timing import learn_timing, with_shared_entry

MOST_SUBTYPES = 8
_FEW_STEPS = 8


def checked_terms(terms: Any) -> tuple[Term, ...]:
    terms = [terms] if isinstance(terms, Term) else terms or ()
    if not (isinstance(terms, Sequence) and all(isinstance(term, Term) for term in terms)):
        raise InputError(f"terms must be a list of pmprog.Term, made in Python; got {terms!r}.")
    return tuple(terms)


@dataclass
class Settings:
    """What the user chooses. `LogisticModel` documents each field."""

    features: Mapping[str, Feature | None] | Sequence[str] | None = None
    source_dimension: int | None = None
    covariates: str | Mapping[str, str | None] | None = None
    event: Event | None = None
    subtypes: int = 1
    priors: Mapping[str, Prior | float] | None = None
    initialization_method: str = "default"
    missing_covariates: str = field(default="error", kw_only=True)
    feature_speeds: bool = field(default=False, kw_only=True)
    terms: Sequence[Term] = field(default=(), kw_only=True)
    classic: bool = field(default=False, kw_only=True)
    without: Sequence[str] = field(default=(), kw_only=True)
    treatment: Treatment | Sequence[Treatment] | None = field(default=None, kw_only=True)
    groups: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self.terms = checked_terms(self.terms)
        names: Any = (
            self.without if isinstance(self.without, list | tuple | set) else [self.without]
        )
        self.without = tuple(name for name in names if name is not None)
        if unknown := [name for name in self.without if name not in EXTRAS]:
            raise InputError(f"without takes any of {', '.join(EXTRAS)}; got {unknown[0]!r}.")
        if isinstance(self.features, str):
            self.features = [self.features]
        elif self.features is not None and not isinstance(self.features, Mapping):
            self.features = list(self.features)
        if self.source_dimension is not None:
            whole("source_dimension", self.source_dimension, 0)
        whole("subtypes", self.subtypes, 1, MOST_SUBTYPES)
        choices = {"initialization_method": METHODS, "missing_covariates": MISSING_COVARIATES}
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {allowed}; got {getattr(self, name)!r}.")
        if not isinstance(self.priors, Mapping | None) or None in (self.priors or {}).values():
            raise InputError(f"priors must be a dict of Prior by name; got {self.priors!r}.")
        typed: list[tuple[str, Any, type]] = [
            ("covariates", None if self.places else self.covariates or None, str),
            ("groups", self.groups, str),
            ("event", self.event, Event),
            ("classic", self.classic, bool),
            ("feature_speeds", self.feature_speeds, bool),
        ]
        typed += [
            (f"The prior on {k}", v, Prior)
            for k, v in (self.priors or {}).items()
            if k != "log_g_std"
        ]
        typed += [("treatment", treatment, Treatment) for treatment in self.treatments]
        if isinstance(self.features, Mapping):
            typed += [(f"features[{k!r}]", v, Feature) for k, v in self.features.items()]
        for name, value, kind in typed:
            if value is not None and not isinstance(value, kind):
                raise InputError(f"{name} must be of type {kind.__name__}; got {value!r}.")
        if self.classic and self.without:
            raise InputError(
                f"without={list(self.without)} has nothing to leave out: with classic=True the "
                "model has none of those terms. Drop one of the two."
            )

        self._check_roles()

    def _check_roles(self) -> None:
        columns = [fold(treatment.column) for treatment in self.treatments]
        for treatment in self.treatments:
            if columns.count(fold(treatment.column)) > 1:
                raise InputError(
                    f"Two treatments have the column {treatment.column!r}. Give one, with "
                    "effect='both' if it both slows and relieves."
                )
            if treatment.hazard and not self.event:
                raise InputError(f"hazard=True on {treatment.column!r} needs event=Event(...).")
        if "hazard" in self.places and not self.event:
            raise InputError("Covariates on the 'hazard' need event=Event(...).")

    @property
    def treatments(self) -> tuple[Any, ...]:
        given = () if self.treatment is None else self.treatment
        return tuple(given) if isinstance(given, list | tuple) else (given,)

    @property
    def places(self) -> dict[str, str]:
        """The formula of each place, where the covariates are given by place."""
        given = self.covariates if isinstance(self.covariates, Mapping) else {}
        if unknown := [place for place in given if place not in PLACES]:
            raise InputError(
                f"covariates takes the places {', '.join(PLACES)}; got {unknown[0]!r}."
            )
        return {k: checked_formula(f"covariates[{k!r}]", v) for k, v in given.items() if v}

    @property
    def formula(self) -> str:
        """That of all the covariates together."""
        if isinstance(self.covariates, str):
            return unicodedata.normalize("NFC", self.covariates)
        return " + ".join(f"({x})" if "-" in x else x for x in dict.fromkeys(self.places.values()))

    def columns(self, features: Iterable[str] | None) -> list[str] | None:
        """What a model of these features reads beside the subject and time; None for anything."""
        declared = self.features.values() if isinstance(self.features, Mapping) else ()
        formulas = [self.formula, *(feature.adjust for feature in declared if feature)]
        names = [name for formula in formulas if formula for name in variables(formula).names]
        names += [treatment.column for treatment in self.treatments]
        names += [self.groups] if self.groups else []
        events = self.event.columns if self.event else ()
        of_terms = [name for term in self.terms for name in term.column_names.values()]
        return None if features is None else [*features, *names, *events, *of_terms]

    def read(self, source: Any, features: Iterable[str] | None) -> pd.DataFrame:
        """Those columns of a table. A term is named if one of its own is absent."""
        try:
            return read_visits(source, columns=self.columns(features))
        except InputError as error:
            for term in self.terms:
                if error.absent_column in term.column_names.values():
                    raise term.error(str(error)) from error
            raise


def _features(
    curve: str, settings: Settings, visits: pd.DataFrame, used: set[str], carried: Mapping[str, Any]
) -> dict[str, Feature]:
    """`carried` holds the declarations that come with a simulated table."""
    given = rules.varying_columns(visits, used) if settings.features is None else settings.features
    features = {}
    for name in given:
        column = find_column(visits, name)
        if isinstance(given, Mapping):
            features[column] = given[name] or Feature()
            continue
        features[column] = feature = Feature(**carried.get(column, {}))
        if curve == "linear" and feature.family in DISCRETE:
            features[column] = replace(feature, family="gaussian")
    if len(features) < len(given):
        raise InputError(f"A column is named twice among the features {list(given)}.")
    if clash := {"ID", "TIME"} & set(features):
        raise InputError(f"{clash.pop()!r} identifies a visit and cannot be a feature.")
    return features


def _extras(settings: Settings, visits: pd.DataFrame) -> tuple[str, ...]:
    """All but `shape` are learned from change within subjects, so they need some follow-up."""
    followed = (visits.groupby("ID")["TIME"].nunique() > 1).sum() >= FEWEST
    possible = () if settings.classic else EXTRAS if followed else ("shape",)
    return tuple(name for name in possible if name not in settings.without)


def _with_freer_noise(outcome: Outcome, feature: Feature) -> Outcome:
    """For a feature of no declared family: Student's t in place of the Gaussian, and `rounded` for
    a score of few steps. Tail areas of the t are slow, so detection limits keep the Gaussian."""
    if feature.family == "auto" and outcome.family == "gaussian" and outcome.limits == OPEN:
        return replace(outcome, family="student_t")
    if feature.family == "auto" and outcome.family == "score" and outcome.steps <= _FEW_STEPS:
        return replace(outcome, family="rounded")
    return outcome


def _sources(settings: Settings, n_features: int) -> int:
    """Features' own speeds would imitate any source that is missing, so they get more of them."""
    wanted, most = settings.source_dimension, 8 if settings.feature_speeds else 4
    if settings.feature_speeds and n_features == 1:
        raise InputError("feature_speeds needs two or more features: with one, xi is its speed.")
    if wanted is not None and wanted > n_features - 1:
        raise InputError(
            f"source_dimension={wanted} is too many: {n_features} feature(s) allow at most "
            f"{n_features - 1} sources, because one direction is already the time shift."
        )
    return min(n_features - 1, most) if wanted is None else int(wanted)


def _covariates(settings: Settings, table: pd.DataFrame) -> Covariates:
    """Those that are averaged over are coded as the complete subjects have them."""
    averaged = settings.missing_covariates == "model"
    if averaged and len(table := table.dropna()) < FEWEST:
        raise InputError(
            f"Only {len(table)} subject(s) have all of {list(table)}, which is too few to learn "
            "how the covariates are distributed. Leave out the one that is most often empty."
        )
    covariates = with_places(learn_covariates(settings.formula, table), settings.places, table)
    return with_covariance(covariates, table) if averaged else covariates


def _centres(spec: Spec, cohort: Cohort) -> dict[str, Any]:
    initial = empirical_values(spec, cohort)
    centred = {"log_g_mean", "log_v0_mean", "g_linear", "log_speed"} & set(initial)
    centres = {name: initial[name] for name in sorted(centred)}
    if spec.extras:
        centres |= learn_scales(spec, cohort, initial)
    elif spec.regimens or spec.adjustments or spec.groups:
        centres["logit_sd"] = learn_scales(spec, cohort, initial)["logit_sd"]
    if spec.causes and spec.causes.by_value:
        centres["event_values"] = values_at_events(spec, cohort)
    return {name: value.tolist() for name, value in centres.items()}


def prepare(curve: str, settings: Settings, source: Any) -> Prepared:
    """Read and check a training cohort, and settle all that the settings leave to the data."""
    visits = settings.read(source, settings.features)
    carried = getattr(source, "attrs", {})
    read, event = visits.attrs["pmprog"], settings.event
    formula = settings.formula
    others = [*(settings.columns(()) or ()), *Reading(**read["options"]).start_columns]
    used = {"ID", "TIME", *ANCHOR_COLUMNS}
    used |= {find_column(visits, name) for name in others if has_column(visits, name)}

    covariates, dropped = None, 0
    if formula:
        table = subject_table(visits, formula)
        if settings.missing_covariates == "drop":
            dropped, table = int(table.isna().any(axis=1).sum()), table.dropna()
            visits = visits[visits["ID"].isin(table.index)]
    rules.check_size(visits)
    if formula:
        covariates = _covariates(settings, table)
    features = _features(curve, settings, visits, used, carried.get("features", {}))
    if settings.features is None:  # only now can rows that differ in unused columns be merged
        visits = settings.read(visits, features)
        read = visits.attrs["pmprog"]
    whole("The number of features", len(features), 1, rules.MOST_FEATURES)
    n_sources = _sources(settings, len(features))
    outcomes = tuple(resolve(visits, *item, curve == "linear") for item in features.items())
    extras = _extras(settings, visits)
    if "scatter" in extras:
        outcomes = tuple(map(_with_freer_noise, outcomes, features.values(), strict=True))
    if curve == "shared_speed" and all(outcome.linear for outcome in outcomes):
        raise InputError(
            "Only logistic features share a speed, and all are lines: use LinearModel."
        )
    causes = learn_causes(visits, event) if event else None
    cohort = to_cohort(visits, outcomes, covariates, causes)
    rules.check_measured(cohort)
    rules.warn_of_real_codes(outcomes, read["options"].get("missing"), read["missing_codes"])
    if len(cohort) < 5 * settings.subtypes and settings.subtypes > 1:
        raise InputError(f"{len(cohort)} subjects are too few for {settings.subtypes} subtypes.")

    priors: dict[str, Any] = dict(settings.priors or {})
    log_g_std = positive("log_g_std", priors.pop("log_g_std", 0.01))
    if extras and causes and cohort.events:
        by_value = not priors.keys() & BY_STAGE
        causes = replace(with_knots(causes, cohort.events), by_value=by_value)
    timing = learn_timing(cohort, read["time_meaning"])
    if extras:  # their formulas and priors read it, so publishing could not change it afterwards
        timing = with_shared_entry(timing, cohort)
    spec = Spec(
        curve=curve,
        outcomes=outcomes,
        n_sources=n_sources,
        timing=timing,
        covariates=covariates,
        causes=causes,
        n_subtypes=int(settings.subtypes),
        priors=priors,
        log_g_std=log_g_std,
        reading=read["options"],
        feature_speeds=bool(settings.feature_speeds),
        extras=extras,
        user_terms=tuple(settings.terms),
    )
    adjust = {name: feature.adjust for name, feature in features.items() if feature.adjust}
    spec, cohort = learn_circumstances(
        spec, cohort, visits, settings.treatments, adjust, settings.groups
    )
    rules.check_course(like_with_like(spec, cohort), outcomes)
    spec = replace(suited_to(spec, cohort), centres=_centres(spec, cohort))
    known, cohort = cohort.columns, with_columns(cohort, visits, terms_of(spec), spec.names)
    summaries = {
        n: ColumnSummary.of(x, cohort) for n, x in cohort.columns.items() if n not in known
    }
    first_visit = "drift" in extras and first_visit_shows(cohort)
    spec = replace(spec, columns=summaries, first_visit=first_visit)
    define(spec)  # refuses a prior or a term that does not suit the model
    notes = {
        "unused_columns": read["unread_columns"],
        "dropped_subjects": dropped,
        "missing_codes": read["missing_codes"],
        "repeated_rows": read["repeated_rows"],
        "rows": read["rows"],
        "simulated": bool(carried.get("simulated")),
    }
    return Prepared(spec, cohort, notes, anchors_of(visits))
