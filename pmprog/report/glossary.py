"""What the parameters beyond Leaspy's mean, for the report's table of them."""

from collections.abc import Collection

_MEANINGS = {
    "tau_entry": "How much later the disease runs, for each unit of time of later entry",
    "xi_entry": "The same for the logarithm of speed",
    "shift_entry": "The same for each feature's space shift",
    "slope_entry": "The same for each feature's slope",
    "stage_xi_correlation": "The correlation of the stage at entry with the logarithm of speed",
    "own_slopes_std": "The spread of subjects' own slopes in a feature",
    "slope_on_level": "How much steeper a slope is in subjects who enter worse in that feature",
    "slope_effect": "A covariate's effect on a feature's slope, beyond that on speed",
    "drift_std": "How far a feature drifts about the course between two usual visits",
    "drift_range": "The time in which a departure from the course fades to 37%",
    "first_visit": "How much worse everyone's first value reads",
    "scatter_std": "The spread of the logarithm of subjects' noise",
    "scatter_level": "How the logarithm of the noise changes as a feature worsens",
    "bend": "How far a feature's scale is from straight",
    "blur": "The noise of a score of the rounded family, before it is rounded to a step",
    "hazard_value": "The log hazard ratio for each unit of a feature's logit",
    "hazard_bend": "The change in the slope of the log baseline hazard at a knot",
    "hazard_entry": "The log hazard ratio for each unit of time of later entry",
    "speed_ratio": "The rate of the disease on treatment, over that without",
    "relief": "How much better a feature reads on treatment",
    "adjust_effect": "How much worse a feature reads for each unit of an adjustment",
    "group_std": "The spread of the groups' offsets in a feature",
    "group_offset": "How much worse a feature reads in a group",
}


def glossary(names: Collection[str]) -> dict[str, str]:
    return {name: meaning for name, meaning in _MEANINGS.items() if name in names}
