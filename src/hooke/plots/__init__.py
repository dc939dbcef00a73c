"""Matplotlib plots. Each takes ``ax=`` and returns the axes that it drew on."""

from hooke.plots._basic import bars, curves, error_contours
from hooke.plots._errors import calibration, commonest_mistakes
from hooke.plots._explaining import coefficients, effect_curve, importances
from hooke.plots._model import (
    confusion_matrix,
    inputs_kept,
    predicted_against_actual,
    weights_by_layer,
)
from hooke.plots._sheet import Sheet, svg
from hooke.plots._strength import (
    early_stopping,
    effective_parameters,
    validation_curve,
    weight_paths,
    zeros,
)
from hooke.plots._style import PALETTE

__all__ = [
    "PALETTE",
    "Sheet",
    "bars",
    "calibration",
    "coefficients",
    "commonest_mistakes",
    "confusion_matrix",
    "curves",
    "early_stopping",
    "effect_curve",
    "effective_parameters",
    "error_contours",
    "importances",
    "inputs_kept",
    "predicted_against_actual",
    "svg",
    "validation_curve",
    "weight_paths",
    "weights_by_layer",
    "zeros",
]
