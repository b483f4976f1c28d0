"""Linear regression on samples that depend on each other."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from isotherm.core import Estimator, as_columns, check_choice, check_number
from isotherm.graph import solver
from isotherm.inference import terms
from isotherm.multiview._clusters import jackknife
from isotherm.multiview._modes import Spectrum, laplacian, likeliest_gamma
from isotherm.multiview._structure import Structure, checked_structure
from isotherm.multiview._views import outcome_beside
from isotherm.signals import harmonic


class StructuredRegression(RegressorMixin, Estimator):
    """Least squares with standard errors that allow for a `Structure`.

    Parameters
    ----------
    dependence
        "noise" is generalised least squares, with the precision I + γL for the Laplacian L of the
        samples' links. That is nearly AR(1) in time, and a random intercept for subjects. In
        space, the covariance is I + γK for a Brownian field K.
        "signal" gives each sample an effect a, at the cost γa'La (network cohesion; Li, Levina and
        Zhu 2019), which also serves to predict its neighbours.
    gamma
        By default from restricted likelihood for noise, and generalised cross-validation for
        signal.

    Attributes
    ----------
    coef_, intercept_, gamma_
        The fit. The intercept holds batches and covariates at their means.
    summary_
        Each feature's `coefficient`, `se` and `pvalue`. The errors come from leaving out each
        subject; else each mode, or band of modes around a cycle in time. So they allow for slopes
        that differ by subject, and for noisy cycles in evenly spaced series. They are NaN for a
        coefficient that rests on one subject.
    effects_
        Each sample's effect, for "signal".

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500)).cumsum(axis=1)
    >>> model = StructuredRegression().fit(x, 2 * x + noise, Structure(time=range(500)))
    >>> model.coef_.round(0)
    array([2.])
    """

    def __init__(self, dependence: str = "noise", *, gamma: Any = "auto") -> None:
        self.dependence = dependence
        self.gamma = gamma

    def fit(self, X: Any, y: Any, structure: Structure | None = None) -> Self:
        """Fit y, with a value a row of X."""
        check_choice("dependence", self.dependence, ["noise", "signal"])
        is_signal = self.dependence == "signal"
        check_number("gamma", self.gamma, exclusive=is_signal, also=["auto"])
        matrix = as_columns(X, "X")
        (n, width), values = matrix.shape, matrix.to_array().astype(float)
        target = terms.as_numbers(outcome_beside(y, matrix.row_names), n, matrix.row_names, "y")
        structure = checked_structure(structure, n, matrix.row_names)
        links = None if structure is None else structure.links()
        if is_signal and links is None:
            raise ValueError("dependence='signal' needs a structure with time, space or a graph.")
        nuisance = np.ones((n, 1)) if structure is None else structure.nuisance()
        design = np.hstack([terms.standard(values), nuisance])
        if terms.basis(design).shape[1] < design.shape[1] or design.shape[1] + 2 > n:
            raise ValueError(
                f"{n:,} samples cannot tell {width:,} features apart from each other and from the "
                "intercept and any nuisance. Drop some, or use CooperativeRegressor."
            )
        rows, spectrum = [design, (target - target.mean())[:, None]], None
        if structure is not None:
            rows, spectrum = structure.modes(rows, on_graph=is_signal)
        weights = self._weights(rows[0], rows[1], spectrum or Spectrum(np.zeros(n)))
        fitted = _weighted(rows[0], rows[1], weights)[0]
        white, response = (own * np.sqrt(weights)[:, None] for own in rows)
        clusters = (
            np.arange(n)
            if structure is None
            else structure.clusters(spectrum, [white[:, :width], response])
        )
        errors, df = jackknife(white, response[:, 0], clusters, width)
        spreads = values.std(axis=0)
        self.coef_ = fitted[:width] / spreads
        self.intercept_ = target.mean() + fitted[width] - values.mean(axis=0) @ self.coef_
        self.summary_ = pd.DataFrame(
            {"coefficient": self.coef_, "se": errors / spreads}, terms.feature_names(matrix)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            self.summary_["pvalue"] = 2 * stats.t.sf(np.abs(fitted[:width] / errors), df)
        self.effects_ = None
        if is_signal and links is not None:
            residuals = (target - target.mean() - design @ fitted)[:, None]
            smoother = sparse.csr_array(sparse.eye_array(n) + self.gamma_ * laplacian(links))
            self.effects_ = pd.Series(solver(smoother)(residuals, 1e-10)[:, 0], matrix.row_names)
        self._set_features(matrix.column_names, width)
        return self

    def _weights(self, design: np.ndarray, y: np.ndarray, spectrum: Spectrum) -> np.ndarray:
        if self.dependence == "noise":
            is_chosen = self.gamma == "auto"
            self.gamma_ = likeliest_gamma([y], design, spectrum) if is_chosen else self.gamma
            return spectrum.precisions(self.gamma_)
        gammas = np.geomspace(0.1, 1e4, 16) if self.gamma == "auto" else [self.gamma]
        weights = [1 - 1 / spectrum.precisions(gamma) for gamma in gammas]
        best = int(np.argmin([_weighted(design, y, own)[1] for own in weights]))
        self.gamma_ = float(gammas[best])
        return weights[best]

    def predict(self, X: Any, structure: Structure | None = None) -> np.ndarray:
        """Predict y.

        For "signal", a structure of both fitted and new samples, by name, lets the new ones borrow
        their neighbours' effects.
        """
        matrix = self._new_cells(as_columns(X, "X"))
        linear = matrix.values @ self.coef_ + self.intercept_
        if structure is None or self.effects_ is None:
            return linear
        if structure.names is None or matrix.row_names is None:
            raise ValueError("X and the structure need row names, to tell new samples from old.")
        old = np.flatnonzero(structure.names.isin(self.effects_.index))
        known = self.effects_[structure.names[old]].to_numpy()
        effects = pd.Series(harmonic(structure.links(), old, known), structure.names)
        own = terms.as_numbers(effects.fillna(known.mean()), len(linear), matrix.row_names, "links")
        return linear + own

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², with y matched by name."""
        y = outcome_beside(y, as_columns(X, "X").row_names)
        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))


def _weighted(design: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Coefficients, and the cross-validated error under cohesion's weights."""
    roots = np.sqrt(weights)
    inverse = np.linalg.pinv(design * roots[:, None], rtol=1e-9)
    fitted = inverse @ (y[:, 0] * roots)
    residuals = (y[:, 0] - design @ fitted) * roots
    left = (1 - np.einsum("ij,ji->i", design * roots[:, None], inverse)).clip(1e-6)
    return fitted, float(weights @ residuals**2 / (weights @ left) ** 2)
