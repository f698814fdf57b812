"""Draw from the classifier's posterior until the chains have converged."""

import numpy as np

from pmprog.classifier.density import densities
from pmprog.classifier.laplace import approximate
from pmprog.classifier.model import Problem
from pmprog.inference.diagnostics import Diagnostics, diagnose
from pmprog.inference.nuts import Effort, run_chains
from pmprog.inference.rounds import Draws, sample_until_converged
from pmprog.progress import Step
from pmprog.resources import single_blas_thread

CHAINS = 4
_TUNE = 100  # whitening leaves little to learn but the step size
_STEP = 1.15  # three such steps make a U-turn


def sample(
    problem: Problem, draws: int, rng: np.random.Generator, cores: int | None, step: Step
) -> tuple[Draws, Diagnostics]:
    """Draws of `weights` and `bias` in the user's units, and the verdict on them."""
    # The number of BLAS threads would also change a sum's last digits.
    with single_blas_thread():
        step("Finding the mode")
        design, prior_sd = problem.standardized()
        laplace = approximate(design, problem.y, prior_sd, rng)
        chains = densities(design, problem.y, prior_sd, laplace, CHAINS)
        starts = rng.standard_normal((CHAINS, len(prior_sd)))

        def draw(effort: Effort) -> Draws:
            run = run_chains(chains, starts, effort, rng, cores=cores, progress=step("Sampling"))
            starts[:] = run.positions[:, -1]
            coefficients = laplace.mode + run.positions @ laplace.root.T
            return Draws(problem.in_user_units(coefficients), run.stats)

        def judge(draws: Draws) -> Diagnostics:
            return diagnose(draws.posterior, draws.stats["diverging"])

        return sample_until_converged(draw, judge, Effort(_TUNE, draws, max_step=_STEP))
