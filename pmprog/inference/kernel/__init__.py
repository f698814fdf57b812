"""The compiled log density and its gradient, in working coordinates (see docs/sampler.md).

`population` turns the sampler's population coordinates into parameters, and `subjects` adds
every subject's term, after `speeds` and `shifts` have turned their coordinates into traits.
Families (`series`), `events`, `subtypes` and the features' own speeds are called by address.
"""
