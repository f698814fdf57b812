"""Answers about individual subjects, in the user's units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pmprog.arguments import finite
from pmprog.data.cohort import Cohort
from pmprog.data.visits import read_times
from pmprog.errors import InputError
from pmprog.model.columns import given_columns
from pmprog.results import checks, survival, thresholds
from pmprog.results.population import Population
from pmprog.results.prediction import Path
from pmprog.results.scenarios import scenario
from pmprog.results.tables import interval
from pmprog.results.traits import Traits

if TYPE_CHECKING:
    import xarray as xr

_CHUNK = 200_000  # draws times rows held at a time
_FORECAST_DRAWS = 1000


def _chunks(rows: int, draws: int) -> Iterator[slice]:
    size = max(_CHUNK // draws, 1)
    return (slice(start, start + size) for start in range(0, max(rows, 1), size))


def checked_horizons(horizons: Sequence[float] | float) -> np.ndarray:
    ahead = np.unique([finite("A horizon", h) for h in np.atleast_1d(horizons).tolist()])
    if not len(ahead) or ahead[0] < 0:
        raise InputError(f"Give one or more horizons, none negative; got {horizons!r}.")
    return ahead


def _described(draws: np.ndarray, prob: float) -> dict[str, np.ndarray]:
    return {"mean": draws.mean(0), **interval(draws, prob)}


@dataclass(frozen=True, repr=False, eq=False)
class Subjects:
    """The posterior of some subjects, each draw of them paired with one of the population.

    Get one from `fit.subjects`, `fit.personalize` or `fit.subjects_from`. Wherever a method takes
    `times`, that is a table or file with `ID` and `TIME`. It may also hold the columns that terms
    read, and those of treatments and adjustments; one that it leaves out keeps each subject's last
    value.
    """

    population: Population
    cohort: Cohort
    traits: Traits
    anchors: pd.DataFrame
    """`ID`, and what turns each subject's dates into times."""
    quality: dict[str, np.ndarray] = field(default_factory=dict)
    """From `personalize`, each subject's `ess` and `log_evidence`."""

    def __len__(self) -> int:
        return len(self.cohort)

    def __repr__(self) -> str:
        return f"<Subjects: {len(self):,} subjects, {len(self.population):,} draws>"

    def _repr_html_(self) -> str:
        return self.summary().to_html(max_rows=10, float_format="{:.3g}".format)

    @property
    def ids(self) -> pd.Index:
        return pd.Index(self.cohort.ids, name="ID", dtype="str")

    @property
    def draws(self) -> "xr.Dataset":
        """`tau`, `xi`, `sources` and any other traits, by draw and subject."""
        import xarray as xr

        model = self.population.model
        variables = {
            name: (("draw", "subject", *model.subject_dims(name)), values)
            for name, values in self.traits.values.items()
        }
        data = xr.Dataset(variables, {"subject": self.cohort.ids})
        return (
            data.assign_coords(feature=model.coords["feature"]) if "feature" in data.dims else data
        )

    def _by_subject(self, compute: Callable[[slice, Traits], dict[str, Any]]) -> pd.DataFrame:
        parts = [
            compute(part, self.traits.take(part))
            for part in _chunks(len(self), len(self.population))
        ]
        return pd.DataFrame(
            {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}, self.ids
        )

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """One row a subject: posterior means, with intervals in `_lower` and `_upper` columns.

        `speed` is `exp(xi)`. `disease_age` is the time at which the typical subject is as far
        along as this one was at the last visit. `unlikely` marks a subject whose values the model
        would rarely produce: check their data before trusting their forecast.
        """
        last, typical = self.cohort.last_time, self.population.typical()

        def compute(part: slice, traits: Traits) -> dict[str, Any]:
            columns: dict[str, Any] = {}
            age = typical.time_at(traits.rt(self.population.clock(traits, last[part])))
            for name, draws in {
                "tau": traits.tau,
                "xi": traits.xi,
                "speed": np.exp(traits.xi),
                "disease_age": age,
            }.items():
                found = _described(draws, prob)
                columns |= {
                    name: found["mean"],
                    f"{name}_lower": found["lower"],
                    f"{name}_upper": found["upper"],
                }
            means = traits.means(self.population.model) | traits.entry_column(self.population.spec)
            return columns | {name: mean for name, mean in means.items() if name not in columns}

        table = self._by_subject(compute)
        if self.population.spec.n_subtypes > 1:
            chances = self.subtype_probabilities()
            table["subtype"], table["subtype_probability"] = (
                chances.idxmax(axis=1),
                chances.max(axis=1),
            )
        table["n_values"] = self.cohort.counts.sum(1)
        if not ((edit := self.population.spec.edit) and edit.changes_course):
            table["unlikely"] = checks.unlikely(self.population, self.cohort, self.traits)
        return table.assign(ess=self.quality["ess"]) if self.quality else table

    def subtype_probabilities(self) -> pd.DataFrame:
        """One row a subject and one column a subtype."""

        def compute(part: slice, traits: Traits) -> dict[Any, Any]:
            distance = self.population.distances(traits)
            odds = self.population.shares[:, None] * np.exp(
                (distance.min(-1, keepdims=True) - distance) / 2
            )
            return dict(enumerate((odds / odds.sum(-1, keepdims=True)).mean(0).T))

        return self._by_subject(compute).rename_axis(columns="subtype")

    def untreated(self) -> "Subjects":
        """The same subjects, had they never been treated. In a trial, that is on the control."""
        if not self.population.spec.regimens:
            raise InputError("untreated needs a model fitted with treatment=Treatment(...).")
        return replace(self, traits=self.traits.untreated())

    def _crossing(self, k: int, traits: Traits, level: float, treated: bool) -> np.ndarray:
        times = self.population.crossing(k, traits, level)
        if treated and traits.dosing:
            return traits.dosing.time_at(times, self.population.speed_ratio)
        return times

    def crossing(
        self,
        feature: str,
        threshold: float | None = None,
        prob: float = 0.9,
        *,
        treated: bool = False,
    ) -> pd.DataFrame:
        """When each subject's curve reaches `threshold`, by default the feature's `abnormal`.

        `crossed` is the probability that it had by the last visit. `note` says when the answer is
        an extrapolation, or infinite because the curve never gets there.

        The course is the untreated one, at the reference values of any adjustments. With
        `treated=True` it is slowed by the doses on record, and the last goes on. Relief hides the
        disease without delaying it, so it never counts.
        """
        spec, last = self.population.spec, self.cohort.last_time
        k, level = thresholds.resolve(spec, feature, threshold)

        def compute(part: slice, traits: Traits) -> dict[str, Any]:
            times = self._crossing(k, traits, level, treated)
            found, crossed = interval(times, prob), (times <= last[part]).mean(0)
            note = thresholds.notes(spec, k, level, found["median"])
            return found | {
                "crossed": np.where(np.isnan(last[part]), np.nan, crossed),
                "note": note,
            }

        table = self._by_subject(compute)
        table.attrs |= thresholds.course_described(spec, treated)
        return table

    def crossing_draws(
        self, feature: str, threshold: float | None = None, *, treated: bool = False
    ) -> "xr.DataArray":
        """The draws behind `crossing`, by draw and subject."""
        k, level = thresholds.resolve(self.population.spec, feature, threshold)
        return (
            self.draws["tau"]
            .copy(data=self._crossing(k, self.traits, level, treated))
            .rename("crossing")
        )

    def ahead(self, horizons: Sequence[float] | float) -> pd.DataFrame:
        """The `times` that lie these distances after each subject's last visit, with `horizon`."""
        steps = checked_horizons(horizons)
        if not len(self.cohort.time):
            raise InputError("These subjects have no visits to count from. Give ID and TIME.")
        times = (self.cohort.last_time[:, None] + steps).ravel().round(10)
        return pd.DataFrame(
            {"ID": self.ids.repeat(len(steps)), "TIME": times, "horizon": np.tile(steps, len(self))}
        )

    @property
    def _forecast_draws(self) -> slice:
        return slice(None, None, max(len(self.population) // _FORECAST_DRAWS, 1))

    def _locate(self, times: Any) -> tuple[pd.DataFrame, np.ndarray]:
        last = self.anchors["ID"].map(pd.Series(self.cohort.last_time, self.ids))
        spec = self.population.spec
        read = read_times(
            times, self.anchors.assign(TIME=last), spec.reading, spec.changing_columns
        )
        table = pd.DataFrame({**read, **given_columns(read, spec.columns)})
        subject = self.ids.get_indexer(table["ID"])
        if (subject < 0).any():
            raise InputError(
                f"Subject {table['ID'].iloc[np.argmin(subject)]!r} is not among these subjects. "
                "Pass their visits to personalize first."
            )
        return table, subject

    def _paths(
        self,
        table: pd.DataFrame,
        subject: np.ndarray,
        rng: np.random.Generator | None,
        repeats: int = 1,
    ) -> Iterator[np.ndarray]:
        """(draw, row, feature) in chunks of rows: measurements given `rng`, else the curves."""
        some = self._forecast_draws
        population = self.population.take(some)
        causes, time = population.spec.causes, table["TIME"].to_numpy()
        people, columns = scenario(population.spec, self.cohort, self.traits, table, subject)
        for part in _chunks(len(subject), len(population) * repeats):
            traits = people.take(subject[part], some)
            traits = traits.with_columns({name: x[part] for name, x in columns.items()})
            path = Path.by_row(subject[part], time[part])
            n_features = len(population.spec.outcomes)
            values = np.empty((n_features, repeats, *traits.xi.shape))
            for k, outcome in enumerate(population.spec.outcomes):
                predicted = population.predict(k, traits, time[part])
                for repeat in values[k]:
                    repeat[:] = (
                        predicted.measure(rng, path)
                        if rng
                        else predicted.curve.clip(*outcome.valid)
                    )
            if rng and causes and any(causes.terminal) and self.cohort.events:
                events = self.cohort.events.take(subject[part])
                alive = survival.survivors(population.hazard(traits), events, causes, time[part])
                values = np.take_along_axis(values, alive[None, None], 2)
            yield np.moveaxis(values.reshape(n_features, repeats * len(population), -1), 0, -1)

    def _table(self, times: Any, prob: float, rng: np.random.Generator | None) -> pd.DataFrame:
        (table, subject), names = self._locate(times), self.population.spec.names
        # A small request can afford more measurement noise for each draw, and steadier intervals.
        repeats = int(np.clip(200 // max(len(table), 1), 1, 8)) if rng else 1
        parts = [_described(v, prob) for v in self._paths(table, subject, rng, repeats)]
        long = table.iloc[np.repeat(np.arange(len(table)), len(names))].reset_index(drop=True)
        columns = {
            name: np.concatenate([part[name] for part in parts]).ravel() for name in parts[0]
        }
        return long.assign(feature=names * len(table), **columns)

    def forecast(self, times: Any, prob: float = 0.9, *, seed: int | None = 0) -> pd.DataFrame:
        """What will be measured: one row for each row of `times` and each feature.

        With an event, it is conditional on surviving the terminal causes until that time.
        """
        return self._table(times, prob, np.random.default_rng(seed))

    def estimate(self, times: Any, prob: float = 0.9) -> pd.DataFrame:
        """As `forecast`, for the underlying curve, without measurement noise."""
        return self._table(times, prob, None)

    def _array(self, times: Any, rng: np.random.Generator | None) -> "xr.DataArray":
        import xarray as xr

        table, subject = self._locate(times)
        values = np.concatenate(list(self._paths(table, subject, rng)), axis=1)
        coords = {name: ("row", table[name].to_numpy()) for name in ("ID", "TIME")}
        return xr.DataArray(
            values, coords | {"feature": self.population.spec.names}, ("draw", "row", "feature")
        )

    def forecast_draws(self, times: Any, *, seed: int | None = 0) -> "xr.DataArray":
        """The draws behind `forecast`, by draw, row and feature."""
        return self._array(times, np.random.default_rng(seed))

    def estimate_draws(self, times: Any) -> "xr.DataArray":
        """The draws behind `estimate`, by draw, row and feature."""
        return self._array(times, None)

    def survival(self, times: Any, prob: float = 0.9) -> pd.DataFrame:
        """The `probability` of being event-free at each time, given what is known of the subject.

        `incidence_1`, `incidence_2`, ... are the chances of having had each cause by then.
        """
        causes, events = self.population.spec.causes, self.cohort.events
        if not causes or not events:
            raise InputError(
                "survival needs a model fitted with event=Event(...), and the subjects' visits."
            )
        (table, subject), parts = self._locate(times), []
        some = self._forecast_draws
        population, time = self.population.take(some), table["TIME"].to_numpy()
        people, _ = scenario(population.spec, self.cohort, self.traits, table, subject)
        for part in _chunks(len(table), len(population)):
            risk = population.hazard(people.take(subject[part], some))
            had = survival.incidence(risk, events.take(subject[part]), causes, time[part])
            parts.append(_described(np.dstack([1 - had.sum(-1), had]).clip(0, 1), prob))
        for j, name in enumerate(["probability", *(f"incidence_{code}" for code in causes.codes)]):
            for key in ("mean", "lower", "upper"):
                label = name if key == "mean" else f"{name}_{key}" if j else key
                table[label] = np.concatenate([part[key][:, j] for part in parts])
        return table
