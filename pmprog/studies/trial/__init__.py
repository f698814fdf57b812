"""Sample size for a trial of a treatment that slows progression."""

from pmprog.studies.trial.plan import TrialPlan
from pmprog.studies.trial.planner import plan_trial

__all__ = ["TrialPlan", "plan_trial"]
