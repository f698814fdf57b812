"""The arrays that the compiled routines share.

K is the number of features, S of sources and C of covariates. A subject's *traits* are `xi`,
`tau`, the sources and any `zeta`, in that order; in scratch space they end with the sources. A
*pace* is the slope in time of one subject's logit. A *block* is `WIDTH` subjects, one in each lane.
Times are measured from the cohort's mean time.
"""

from numba import types

from pmprog.native.arrays import floats, integers, lanes
from pmprog.native.bundle import INTEGER, BundleType

EMPTY = 1e100  # in `y`, where a lane has run out of cells

# What a pass over the subjects computes.
PLACE = 0  # traits from working coordinates
INVERT = 1  # working coordinates from traits
DENSITY = 2  # traits, and each subject's log density
SITES = 3  # those, and the sums that sites are made from
GRADIENT = 4  # traits, log density and its gradient

# Columns of `base`: a feature's intercept with covariates and its pace, the pulls on the intercept
# and on the log pace, and the residual of its site.
LEVEL, PACE, LEVEL_PULL, PACE_PULL, RESIDUAL = BASE_COLUMNS = range(5)

# The parameters that subjects see, with their numbers of axes.
SHARED = {
    **dict.fromkeys(("tau_mean", "tau_std", "xi_std", "zeta_std", "tau_effect", "xi_effect"), 1),
    **dict.fromkeys(("slope", "intercept", "noise_std", "dof", "precision", "subtype_share"), 1),
    "loadings": 2,  # (K, S + C), on the logit scale
    "cutpoints": 2,
    "offsets": 2,  # (subtype, trait)
    "hazard": 2,  # (cause, 4 + S + C): log rate, time, rt, xi, sources, covariates
}
# The others: the free variables of the PyMC model, and the working ones that stand for some.
PRIVATE = {
    **dict.fromkeys(("log_g", "log_g_mean", "g_linear", "log_v0", "subtype_logit"), 1),
    **dict.fromkeys(("log_slope", "level", "wobble"), 1),
    **dict.fromkeys(("coefficients", "factor", "cut_gaps", "raw_offsets"), 2),
}
# Each of these names the parts of one flat array, in which SHARED comes first.
VALUES = BundleType(flat=floats(), **{name: floats(n) for name, n in (SHARED | PRIVATE).items()})
PARTIALS = BundleType(flat=lanes(), **{name: lanes(n) for name, n in SHARED.items()})

SUBJECTS = BundleType(
    mode=INTEGER,
    value=VALUES,
    gradient=VALUES,
    partial=PARTIALS,  # the gradient before it is summed over lanes
    # In and out, by subject.
    z=floats(2),
    z_gradient=floats(2),
    flat_z=floats(),  # the same memory as those two
    flat_z_gradient=floats(),
    traits=floats(2),  # for INVERT, `z` holds the traits and this gets the coordinates
    log_density=floats(2),  # (subject, 1)
    # The same by block: `z` on its way in, then what is on its way out.
    transit=lanes(2),  # (block, trait + 1) with the log density last
    flat_transit=floats(),  # the same memory
    seat=integers(),  # (subject,) where in `flat_transit` their first trait is
    # The model.
    centre=floats(),
    series=integers(),  # (K,) the address of each feature's routine
    linear=integers(),
    steps=integers(),
    limits=floats(2),
    stdtr=INTEGER,
    event=INTEGER,  # an address, or 0
    mixture=INTEGER,
    own_speeds=INTEGER,
    own_speeds_back=INTEGER,
    # The data.
    live=lanes(),
    spread=integers(),  # 1 for a block that holds one subject, with cells in every lane
    rows=integers(3),  # (block, K, 2) the first row in `time` and `y`, and the number of rows
    time=lanes(),
    y=lanes(),
    counts=lanes(2),  # (block, K) each subject's cells
    constant=lanes(),  # terms of the log likelihood that depend on the data alone
    x=lanes(2),
    entry=lanes(),
    nodes=lanes(3),  # (block, node, 2) times and log weights
    causes=lanes(3),  # (block, cause, 2) whether it was seen, and whether it was avoided
    # The working coordinates.
    sites=lanes(3),  # (block, K, 3) precision, time and value
    speed_site=lanes(3),  # (block, speed, 2) precision, and precision times mean
    skew=lanes(3),  # (block, speed, 4) a, b, c, knee: a + (1 + b) u + c sqrt(1 + u^2), u = z - knee
    speed_weight=floats(),  # (K,) the weights of the mean log slope
    # The normal that stands in for a mixture prior, matched to each subject's likely subtypes.
    membership=lanes(2),  # (block, subtype)
    slack=lanes(2),  # (block, trait) one less its standardised precision
    membership_sums=lanes(2),
    site_sums=lanes(3),  # (block, K, 4) of weight, weight * time, weight * logit, score
    # Scratch space for one block.
    line=lanes(),  # a feature's intercept and slope in time; then the gradient for each
    term=lanes(),  # (1,) the log density so far
    trait=lanes(),
    trait_pull=lanes(),
    offset=lanes(),  # the mean of the subtypes' offsets, by `membership`
    standard=lanes(),  # the traits less their prior means, over their spreads
    standard_pull=lanes(),
    base=lanes(2),  # (K, column)
    speeds=lanes(2),  # (speed, column)
    design=lanes(2),
    factor=lanes(2),
    factor_pull=lanes(2),
    solve=lanes(2),  # (row, trait)
    staged=lanes(),  # (trait,) the block's row of `transit`
    work=lanes(2),  # (row, column) for `series`
    normaliser=floats(2),
    gamma=lanes(2),
    spare=lanes(2),  # for `events` and `subtypes`
)

POSTERIOR = BundleType(
    subjects=SUBJECTS,
    subjects_routine=INTEGER,
    # Population coordinates: u = location + whitening @ x, then one transform each.
    location=floats(),
    whitening=floats(2),
    slot=integers(),
    transform=integers(),
    bounds=floats(2),
    axes=floats(2),  # the fixed rotation R in betas = R @ factor
    # Priors that are normal in a value or its logarithm, and a function for the rest, or 0.
    prior_slot=integers(),
    prior=floats(2),  # (entry, 3) mu, sigma, and 1 for a logarithm
    other_priors=INTEGER,
    log_g_std=floats(),
    speed_of=integers(),  # each feature's entry of log_slope
    cuts=integers(),
    # Scratch space.
    jacobian=floats(2),  # (2, coordinate) the transform's derivative, and that of its log
    mirror=floats(2),  # (2, K) the Householder vector and its gradient
)

# Transforms of a population coordinate. BETWEEN is ABOVE + BELOW.
IDENTITY, ABOVE, BELOW, BETWEEN, DIAGONAL = range(5)

PASS = types.float64(SUBJECTS)
BLOCK = types.float64(SUBJECTS, types.int64)
SERIES = types.float64(SUBJECTS, types.int64, types.int64)
