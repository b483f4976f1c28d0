"""The usual analyses of a simulated study, whose power can be asked for by name."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from isotherm.dynamics import TimeCourses, TransferFunction, select_features
from isotherm.inference import terms
from isotherm.multiview._cca import CCA
from isotherm.multiview._cooperative import CooperativeRegressor
from isotherm.multiview._marginals import size_factors
from isotherm.multiview._simulator import Study
from isotherm.multiview._structure import Structure


def _normalized(table: pd.DataFrame) -> pd.DataFrame:
    values = table.to_numpy()
    if values.dtype.kind == "i":
        values = np.arcsinh(values / size_factors(values)[:, None])
    return pd.DataFrame(values, table.index)


def _by_subject(study: Study) -> dict[Any, np.ndarray]:
    """Each subject's mean during the treatment, less that before it. Odd rows are treated."""
    is_during = study.samples.groupby("visit")["dose"].max().to_numpy(bool)
    weights = np.where(is_during, 1 / is_during.sum(), -1 / max(1, (~is_during).sum()))
    return {
        name: weights @ _normalized(own).to_numpy().reshape(-1, len(weights), own.shape[1])
        for name, own in study.views.items()
    }


def _complete(study: Study, fewest: int) -> tuple[list[np.ndarray], np.ndarray]:
    tables = list(_by_subject(study).values())
    if (n := min(map(len, tables))) < fewest:
        raise ValueError(f"This analysis needs {fewest} subjects with every assay, and has {n}.")
    return [own[:n] for own in tables], np.arange(n) % 2


def features(study: Study, alpha: float) -> dict[Any, np.ndarray]:
    """Student's t for each feature, with Benjamini and Hochberg's control within each assay."""
    found = {}
    for name, values in _by_subject(study).items():
        if (n := len(values)) < 4:
            raise ValueError(f"Only {n} subjects get the assay {name!r}. A test needs 4.")
        r = terms.standard(np.arange(n) % 2.0) @ terms.standard(values) / n
        pvalues = stats.beta.sf(r**2, 0.5, n / 2 - 1)
        found[name] = stats.false_discovery_control(pvalues) <= alpha
    return found


def cca(study: Study, alpha: float) -> bool:
    """Whether the assays agree, apart from the treatment."""
    tables, arms = _complete(study, 8)
    model = CCA(1, cv=None, n_permutations=int(np.ceil(2 / alpha)) - 1)
    return bool(model.fit(tables, structure=Structure(batches=arms)).pvalues_[0] <= alpha)


def prediction(study: Study, alpha: float) -> bool:
    """Whether a cooperative fit to two thirds of the subjects tells the rest's arms apart."""
    tables, arms = _complete(study, 12)
    cut = len(arms) // 3
    model = CooperativeRegressor(agreement=[0, 0.5], n_alphas=15, cv=4)
    guess = model.fit([own[cut:] for own in tables], arms[cut:]).predict(
        [own[:cut] for own in tables]
    )
    ranks = stats.mannwhitneyu(guess[1::2], guess[::2], alternative="greater")
    return bool(ranks.pvalue <= alpha)


def mirror(study: Study, alpha: float) -> dict[Any, np.ndarray]:
    """The features that `select_features` finds in the first step of the treatment."""
    if study.samples["visit"].max() < 3:
        raise ValueError("Mirror selection needs a plan with at least 4 visits.")
    found, model = {}, TransferFunction(lags=1, memory=1, alpha=0.3)
    for name, table in study.views.items():
        own = study.samples.loc[table.index]
        courses = TimeCourses(_normalized(table), own["subject"], own["visit"], own[["dose"]])
        chosen = select_features(courses, model, q=alpha, horizon=1, n_splits=10)
        found[name] = chosen.table["selected"].to_numpy()
    return found


ANALYSES: dict[str, tuple[Callable[[Study, float], Any], float]] = {
    "features": (features, 0.1),
    "cca": (cca, 0.05),
    "prediction": (prediction, 0.05),
    "mirror": (mirror, 0.2),
}


def run_named(name: str, alpha: float | None, study: Study) -> Any:
    """One of `ANALYSES`, by default at its usual level."""
    analysis, usual = ANALYSES[name]
    return analysis(study, alpha or usual)
