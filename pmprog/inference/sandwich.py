"""How much more an estimate varies between samples of subjects than its posterior says.

The two agree if the model is true. Real patients' features wander together and some collapse, so a
posterior can be too narrow. The sandwich estimate of the variance does not rest on the model.
"""

import numpy as np

from pmprog.data.cohort import Cohort
from pmprog.inference import sites
from pmprog.inference.slots import Slots
from pmprog.inference.subject_density import SubjectDensity
from pmprog.model.declarations import Values
from pmprog.model.definition import Definition

_DRAWS = 60  # in each half, at which the subjects' scores are taken
_STEP = 1e-4


def _influence(
    subjects: SubjectDensity, flats: np.ndarray, traits: np.ndarray, slot: int
) -> np.ndarray:
    """How far each subject moves the posterior mean of one entry of the population.

    That is the subject's score along the entry's covariance with the whole population.
    """
    centred = flats - flats.mean(0)
    direction = centred.T @ centred[:, slot] / len(flats)
    some, changes = np.linspace(0, len(flats) - 1, _DRAWS).astype(int), []
    for flat, own in zip(flats[some], traits[some], strict=True):
        z = subjects.z_of(flat, own)
        changes.append(
            subjects.density(flat + _STEP * direction, z)[1] - subjects.density(flat, z)[1]
        )
    influence = np.mean(changes, 0) / _STEP
    return influence - influence.mean()


def widening(
    model: Definition, cohort: Cohort, variables: Values, traits: Values, name: str
) -> list[float]:
    """For each entry of a parameter, the sandwich's standard deviation over the posterior's, or 1.

    `variables` and `traits` have the same draws along their first axis. The two halves of those
    give an influence each, so that their Monte Carlo errors cancel in the product.
    """
    n = len(variables[name])
    flats = Slots.of(model).pack(model.filled(variables), (n,))
    subjects = SubjectDensity(model, cohort)
    rows = subjects.coordinates.trait_slots.pack(traits, (n, len(cohort)))
    sites.improve_sites(subjects, flats.mean(0), np.random.default_rng(0), rounds=8)
    factors = []
    for slot in subjects.slots.index[name].ravel():
        first, second = (
            _influence(subjects, flats[half], rows[half], slot)
            for half in (slice(n // 2), slice(n // 2, n))
        )
        variance = flats[:, slot].var()
        factors.append(float(np.sqrt(np.fmax(first @ second / variance, 1))) if variance else 1.0)
    return factors
