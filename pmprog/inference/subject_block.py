"""The subjects' part of the kernel for one cohort, as Python sees it."""

from typing import Any, NamedTuple

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.data.outcomes import OPEN
from pmprog.inference.kernel import (
    cells,
    events,
    memory,
    series,
    shifts,
    speeds,
    subjects,
    subtypes,
)
from pmprog.inference.layout import Layout
from pmprog.inference.slots import Slots
from pmprog.model.hazard import NODES
from pmprog.model.spec import Spec
from pmprog.native.arrays import aligned_zeros
from pmprog.native.bundle import Bundle
from pmprog.native.lanes import WIDTH


class Sites(NamedTuple):
    """Gaussian summaries of each subject's data, which define their working coordinates.

    Any values give the exact posterior; good ones make it nearly standard normal.
    """

    logits: np.ndarray
    """(subject, feature, 3): precision, and precision times the time and the value."""
    speed: np.ndarray
    """(subject, speed, 2): precision and precision times mean, of `xi` plus the mean log slope
    and then of each feature's log pace, where features have their own speeds."""
    speed_weight: np.ndarray
    membership: np.ndarray
    """(subject, subtype)."""
    slack: np.ndarray


def _student_cdf() -> int:
    from numba.extending import get_cython_function_address as address

    return address("scipy.special.cython_special", "__pyx_fuse_0stdtr")  # for doubles


class SubjectBlock:
    """Holds the data and the current sites. Each `workspace` on them can run in its own thread."""

    def __init__(self, spec: Spec, cohort: Cohort) -> None:
        self.spec, self.slots, self.layout = spec, Slots(spec), Layout(spec, cohort)
        self.x = cohort.x
        self.shape = n, _ = len(cohort), spec.n_traits
        self.speeds = [0, *range(spec.n_traits)[spec.zeta]]
        """The traits that are log speeds."""
        k, m = len(spec.outcomes), len(spec.coords["subtype"])
        censored = [outcome.limits != OPEN for outcome in spec.outcomes]
        routines = [
            series.ROUTINES[o.family, c] for o, c in zip(spec.outcomes, censored, strict=True)
        ]
        speed, slack = np.zeros((n, len(self.speeds), 2)), np.zeros((n, 2 + spec.n_sources))
        self._shared: dict[str, Any] = self.layout.arrays | {
            "centre": [spec.timing.centre],
            "series": [routine.address for routine in routines],
            "linear": spec.linear,
            "steps": [outcome.steps for outcome in spec.outcomes],
            "limits": [outcome.model_limits for outcome in spec.outcomes],
            "event": events.event if spec.causes else 0,
            "mixture": subtypes.mixture if spec.n_subtypes > 1 else 0,
            "own_speeds": speeds.own_speeds if spec.feature_speeds else 0,
            "own_speeds_back": speeds.own_speeds_back if spec.feature_speeds else 0,
            "sites": self.layout.to_lanes(np.zeros((n, k, 3))),
            "speed_site": self.layout.to_lanes(speed),
            "skew": self.layout.to_lanes(np.zeros((n, len(self.speeds), 4))),
            "speed_weight": np.zeros(k),
            "membership": self.layout.to_lanes(np.zeros((n, m))),
            "slack": self.layout.to_lanes(slack),
            "stdtr": _student_cdf() if series.censored_student_t in routines else 0,
        }
        self.set_sites(
            Sites(np.zeros((n, k, 3)), speed, np.full(k, 1 / k), np.zeros((n, m)), slack)
        )
        self.main = self.workspace()
        self.main.update(
            site_sums=self.layout.to_lanes(np.zeros((n, k, 4))),
            membership_sums=self.layout.to_lanes(np.zeros((n, m))),
        )

    def set_sites(self, sites: Sites) -> None:
        self.sites, logits = sites, sites.logits + np.array([1e-12, 0, 0])
        logits[..., 1:] /= logits[..., :1]
        self._shared["sites"][:] = self.layout.to_lanes(logits)
        self._shared["speed_site"][:] = self.layout.to_lanes(sites.speed)
        self._shared["skew"][:] = 0
        self._shared["speed_weight"][:] = sites.speed_weight
        self._shared["membership"][:] = self.layout.to_lanes(sites.membership)
        self._shared["slack"][:] = self.layout.to_lanes(sites.slack)

    def set_skew(self, skew: np.ndarray) -> None:
        """(subject, speed, 4). It belongs to the current sites, and new ones clear it."""
        self._shared["skew"][:] = self.layout.to_lanes(skew)

    def workspace(self) -> Bundle:
        def named(kind: Any, *shape: int) -> Bundle:
            flat = aligned_zeros(*shape)
            return Bundle(kind, flat=flat, **self.slots.views(flat, list(kind.fields)[1:]))

        n, k, traits = self.shape[0], len(self.spec.outcomes), 2 + self.spec.n_sources
        longest = self._shared["rows"][..., 1].max()
        scratch = {
            **dict.fromkeys(
                ("offset", "trait", "trait_pull", "standard", "standard_pull"), (traits,)
            ),
            **dict.fromkeys(("factor", "factor_pull"), (traits - 1, traits - 1)),
            **{"line": (2,), "term": (1,), "design": (k, traits - 1)},
            "base": (k, len(memory.BASE_COLUMNS)),
            "staged": (self.shape[1],),
            "speeds": (len(self.speeds), len(speeds.COLUMNS)),
            "work": (longest, len(cells.WORK_COLUMNS)),
            "gamma": (4 * longest, 4),
            "solve": (len(shifts.SOLVE_ROWS), traits),
            "spare": (len(self.spec.coords["cause"]) + 1, max(2 + 2 * NODES, self.spec.n_subtypes)),
        }
        by_subject = {name: np.zeros(self.shape) for name in ("z", "z_gradient", "traits")}
        transit = aligned_zeros(self.layout.n_blocks, self.shape[1] + 1, WIDTH)
        return Bundle(
            memory.SUBJECTS,
            mode=memory.GRADIENT,
            value=named(memory.VALUES, self.slots.size),
            gradient=named(memory.VALUES, self.slots.size),
            partial=named(memory.PARTIALS, self.slots.n_shared, WIDTH),
            transit=transit,
            flat_transit=transit.ravel(),
            normaliser=np.zeros((k, 2)),
            log_density=np.zeros((n, 1)),
            **by_subject,
            **{f"flat_{name}": by_subject[name].ravel() for name in ("z", "z_gradient")},
            **{name: aligned_zeros(*shape, WIDTH) for name, shape in scratch.items()},
            **self._shared,
        )

    def run(self, mode: int, flat: np.ndarray, z: np.ndarray | float) -> Bundle:
        """One pass at the parameters `flat`. The next pass overwrites the results."""
        self.main.update(mode=mode)
        self.main["value"]["flat"][:], self.main["z"][:] = flat, z
        self.main.run(subjects.subjects)
        return self.main
