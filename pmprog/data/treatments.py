"""Treatments: what a user declares, and the doses that a table's column stands for."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pandas as pd

from pmprog.data.cells import cell_text
from pmprog.data.changing import as_written, labels_of, read_column
from pmprog.data.codes import suspected_codes
from pmprog.data.columns import describe_row
from pmprog.data.disclosure import FEWEST
from pmprog.data.grouping import per_subject
from pmprog.data.levels import level_key
from pmprog.errors import InputError

EFFECTS = ("slowing", "relief", "both")
MOST_ARMS = 10
_UNTREATED = ("placebo", "control", "sham", "untreated", "none", "no", "n", "off", "false")


@dataclass(frozen=True)
class Treatment:
    """A column that says who was treated, as in `Treatment("arm", "slowing", randomised=True)`.

    Attributes:
        column: On each row, whether or at what dose the subject has been treated since the visit
            before. Labels stand for different treatments.
        effect: `"slowing"`: the subject's clock runs at another rate while treated. `"relief"`:
            each feature is shifted while treated, and the disease goes on. Or `"both"`.
        randomised: Whether the column is the arm of a trial. Treatment then starts just after the
            first visit, and each value but the control is an arm with its own effect.
        control: The value that means untreated. By default 0, or a label such as `"placebo"`.
        hazard: Whether it also acts directly on the hazard of the model's event.
    """

    column: str
    effect: str
    randomised: bool = False
    _: KW_ONLY
    control: str | float | None = None
    hazard: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.column, str) or not self.column:
            raise InputError(f"A Treatment's first argument is a column; got {self.column!r}.")
        if self.effect not in EFFECTS:
            raise InputError(f"effect must be one of {', '.join(EFFECTS)}; got {self.effect!r}.")
        for name in ("randomised", "hazard"):
            if not isinstance(value := getattr(self, name), bool):
                raise InputError(f"{name} must be True or False; got {value!r}.")
        if isinstance(self.control, np.generic):
            object.__setattr__(self, "control", self.control.item())
        if not isinstance(self.control, str | int | float | None):
            raise InputError(f"control must be one label or number; got {self.control!r}.")

    @property
    def slows(self) -> bool:
        return self.effect != "relief"

    @property
    def relieves(self) -> bool:
        return self.effect != "slowing"

    @property
    def role(self) -> str:
        """What messages call its column."""
        return "Arm" if self.randomised else "Treatment"


@dataclass(frozen=True)
class Regimen:
    """A `Treatment` with what the training cohort shows of it.

    Its *values* are the column's numbers, or positions among its labels. Its *doses* have a column
    for each effect that is estimated, and are 1 at the usual dose.
    """

    treatment: Treatment
    labels: tuple[str, ...] = ()
    arms: tuple[float, ...] = ()
    """The values, with the control first. A dose has none."""
    shares: tuple[float, ...] = ()
    """Those of the arms, among subjects' last visits."""
    usual_dose: float = 1.0

    @property
    def arm_names(self) -> list[str]:
        return [cell_text(arm) for arm in as_written(np.array(self.arms), self.labels)]

    @property
    def names(self) -> list[str]:
        """One for each column of the doses."""
        column = self.treatment.column
        return [f"{column}={arm}" for arm in self.arm_names[1:]] if self.arms[2:] else [column]

    def read(self, visits: pd.DataFrame, needed: Any) -> np.ndarray:
        """The values. An empty one is the subject's next, or else their last, or else untreated."""
        name, role = self.treatment.column, self.treatment.role
        values = read_column(visits, name, self.labels, needed, role)
        wrong = ~np.isin(values, self.arms) & ~np.isnan(values) if self.arms else values < 0
        if wrong.any():
            row = int(wrong.argmax())
            known = f"The fit saw only {self.arm_names}."
            raise InputError(
                f"{role} {name!r} is {values[row]:g} for {describe_row(visits, row)}. "
                + (known if self.arms else "A dose cannot be negative.")
            )
        column, ids = pd.Series(values, name=name), visits["ID"].to_numpy()
        if self.treatment.randomised:
            shown = column.map(dict(zip(self.arms, self.arm_names, strict=True)))
            advice = " For treatment that starts or stops, leave out randomised=True."
            per_subject(visits, shown, role, advice)
        column = column.groupby(ids).bfill().groupby(ids).ffill()
        return column.fillna(self.arms[0] if self.arms else 0.0).to_numpy()

    def doses(self, values: np.ndarray) -> np.ndarray:
        """(row, effect)."""
        if self.arms:
            return 1.0 * (values[:, None] == self.arms[1:])
        return values[:, None] / self.usual_dose


def each_effect(regimens: Sequence[Regimen]) -> list[Treatment]:
    """The treatment behind each column of the doses."""
    return [regimen.treatment for regimen in regimens for _ in regimen.names]


def _control(treatment: Treatment, labels: Sequence[str]) -> float:
    """The value that means untreated."""
    given, name = treatment.control, treatment.column
    if not labels:
        try:
            return float(given or 0)
        except ValueError:
            raise InputError(f"control={given!r}, but {name!r} holds numbers.") from None
    wanted = _UNTREATED if given is None else [level_key(given)]
    found = [i for i, label in enumerate(labels) if level_key(label) in wanted]
    if len(found) != 1:
        raise InputError(
            f"{treatment.role} {name!r} has the labels {list(labels)}, and one of them must mean "
            "untreated, or else everybody has the treatment. Name it with Treatment(control=...)."
        )
    return found[0]


def _refuse_no_contrast(treatment: Treatment, treated: np.ndarray, later: np.ndarray) -> None:
    """Relief shows at any visit, unless it starts after the first. Slowing needs time to pass."""
    counted = treated[later] if treatment.slows or treatment.randomised else treated
    if not counted.any() or counted.all():
        who = "Everybody" if counted.any() else "Nobody"
        when = " after their first visit" if treated.any() and not treated.all() else ""
        hint = " If one of its values means untreated, name it with Treatment(control=...)."
        raise InputError(
            f"{who} has the treatment {treatment.column!r}{when}, so its effect cannot be told "
            f"from the course of the disease.{hint if counted.any() else ''}"
        )


def _usual_dose(visits: pd.DataFrame, name: str, values: np.ndarray) -> float:
    """The median over the treated subjects, to two digits unless several of them share it."""
    if (coded := suspected_codes(values[values > 0])).any():
        row = int(np.flatnonzero(values > 0)[coded.argmax()])
        raise InputError(
            f"Treatment {name!r} is {values[row]:g} for {describe_row(visits, row)}, which looks "
            "like a code for a missing value. Fill in the dose, or if it is real, rescale it."
        )
    doses = pd.Series(values).where(values > 0).groupby(visits["ID"].to_numpy()).median().dropna()
    middle = float(doses.median())
    return middle if (doses == middle).sum() >= FEWEST else float(f"{middle:.2g}")


def learn_regimen(visits: pd.DataFrame, treatment: Treatment, measured: np.ndarray) -> Regimen:
    """`measured` marks the visits at which any feature has a value."""
    name, labels = treatment.column, labels_of(visits, treatment.column)
    values = read_column(visits, name, labels, measured, treatment.role)
    control = _control(treatment, labels)
    others = [x for x in np.unique(values[~np.isnan(values)]).tolist() if x != control]
    has_arms = bool(labels or treatment.randomised or control)
    arms = (control, *others) if has_arms else ()
    if len(arms) > MOST_ARMS:
        raise InputError(
            f"{treatment.role} {name!r} has {len(arms)} different values, and each would have its "
            f"own effect; the limit is {MOST_ARMS}. Merge some, or give a dose and leave out "
            "randomised=True."
        )
    values = Regimen(treatment, labels, arms).read(visits, measured)
    later = (visits["TIME"] > visits.groupby("ID")["TIME"].transform("first")).to_numpy()
    _refuse_no_contrast(treatment, (values != control)[measured], later[measured])
    if not has_arms:
        return Regimen(treatment, usual_dose=_usual_dose(visits, name, values))
    last = values[~visits["ID"].duplicated(keep="last")]
    return Regimen(treatment, labels, arms, tuple((last[:, None] == arms).mean(0).tolist()))
