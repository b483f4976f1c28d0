"""What all estimators have in common."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from isotherm.core._checks import RandomState, as_seed
from isotherm.core._input import as_matrix
from isotherm.core._matrix import Matrix
from isotherm.core._names import align


class Estimator(BaseEstimator):
    """Remembers the features of a fit, and matches new input to them by name."""

    n_jobs: int | None
    random_state: RandomState
    verbose: bool | int | None
    _features: pd.Index | None

    def _set_features(self, names: pd.Index | None, n_features: int) -> None:
        self._features = names
        self._publish_features(n_features)

    def _publish_features(self, n_features: int) -> None:
        self.n_features_in_, names = n_features, self._feature_names()
        self.__dict__.pop("feature_names_in_", None)
        if names is not None and names.inferred_type == "string":
            self.feature_names_in_ = names.to_numpy(dtype=object)

    def _feature_names(self) -> pd.Index | None:
        return self._features

    def _new_cells(self, X: Any) -> Matrix:
        """Check new input, with its features matched to the fit's by name."""
        check_is_fitted(self)
        matrix = as_matrix(X)
        return matrix.columns(self._fitted_columns(matrix.column_names, matrix.shape[1]))

    def _fitted_columns(self, names: pd.Index | None, n_features: int) -> np.ndarray:
        """Where each feature of the fit stands in new input."""
        order = np.arange(n_features)[align(names, self._feature_names(), "X", "feature")]
        if len(order) != self.n_features_in_:
            raise ValueError(
                f"X has {len(order)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return order

    def _seed(self) -> int:
        return as_seed(self.random_state)
