"""Time courses under interventions: forecasts, counterfactuals, and the features that respond."""

from isotherm.dynamics._counterfactual import Counterfactual
from isotherm.dynamics._courses import TimeCourses
from isotherm.dynamics._mirror import Responders, select_features, select_mirrors, why_no_selection
from isotherm.dynamics._transfer import TransferFunction
from isotherm.dynamics._validation import held_out_errors

__all__ = [
    "Counterfactual",
    "Responders",
    "TimeCourses",
    "TransferFunction",
    "held_out_errors",
    "select_features",
    "select_mirrors",
    "why_no_selection",
]
