"""Forecasts for subjects that the model has not seen."""

import numpy as np
import pandas as pd
from sklearn.base import clone

from isotherm.core import check_integer, progress
from isotherm.dynamics._courses import TimeCourses
from isotherm.dynamics._transfer import TransferFunction, checked


def held_out_errors(
    courses: TimeCourses, model: TransferFunction | None = None, *, horizon: int = 5, cv: int = 5
) -> pd.DataFrame:
    """`TransferFunction.errors` for each subject, from a fit to the other folds of subjects."""
    check_integer("cv", cv, 2)
    if len(checked(courses)) < 2:
        raise ValueError("Holding out subjects needs at least 2.")
    model = clone(TransferFunction() if model is None else model)
    model.set_params(step=courses.usual_gap() if model.step == "auto" else model.step)
    is_treated = np.array([bool(len(own.starts())) for own in courses.courses])
    folds = np.argsort(np.argsort(~is_treated, kind="stable")) % cv
    scored = np.unique(folds[is_treated] if is_treated.any() else folds)
    found = [
        model.fit(courses[folds != fold]).errors(courses[folds == fold], horizon)
        for fold in progress(scored, "Folds", len(scored))
    ]
    return pd.concat([own for own in found if len(own)] or found, ignore_index=True)
