"""How a map's cells were filtered and scaled, so that new ones can be too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm import counts, pp
from isotherm._annotated import ARCSINH, VARIABLE, column, gene_columns, normalized, values
from isotherm.core import Matrix, as_matrix, examples
from isotherm.graph import Space

_MAX_MISSING = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    """A run's `kind` of values and its settings, or none of them for a bare estimator."""

    kind: str | None = None
    is_kind_given: bool = False
    is_fractional: bool = False
    """Whether a bare estimator's values were other than whole numbers."""
    layer: str | None = None
    min_genes: int | None = None
    max_mito: float | None = None
    target_sum: float | None = None
    cofactors: np.ndarray | None = None
    gene_ids: pd.Index | None = None

    @classmethod
    def of(cls, result: AnnData) -> Recipe:
        """That of a result of `run`."""
        kind, params = result.uns["run"]["values"], result.uns["run"]["params"]
        used = result.var[VARIABLE].to_numpy(bool)
        is_scaled = kind == "cytometry" and result.uns[ARCSINH]["is_applied"]
        ids = result.var["gene_ids"][used].astype(str) if "gene_ids" in result.var else None
        return cls(
            kind=kind,
            is_kind_given=params["values"] is not None,
            target_sum=float(column(result, "qc_total_counts").median()),
            cofactors=result.uns[ARCSINH]["cofactors"][used] if is_scaled else None,
            gene_ids=None if ids is None else pd.Index(ids),
            **{name: params[name] for name in ("layer", "min_genes", "max_mito")},
        )

    def source(self, adata: AnnData, layer: str | None) -> str:
        """The layer asked for; else the run's if the input has it; else the usual one."""
        usual = [counts.COMPENSATED] if self.kind == "cytometry" and self.layer != "X" else []
        return layer or next((k for k in (self.layer, *usual) if k and k in adata.layers), "X")

    def passing(self, adata: AnnData, layer: str) -> np.ndarray:
        """The cells that pass, if their values are of the kind that the map was made from."""
        matrix = values(adata, layer)
        genes = matrix.columns(gene_columns(adata))
        if self.kind == "cytometry":
            return genes.summary.row_hashes != 0
        kind = counts.describe_values(genes)
        if self.kind is None:
            if self.is_fractional and kind == "counts":
                raise ValueError(
                    "The new values are raw counts, but those that the map was fitted to were not. "
                    "Normalise them alike, or use the model that `isotherm run` writes."
                )
            return np.ones(adata.n_obs, bool)
        is_linear = self.kind != "transformed"
        if (kind != "transformed") != is_linear and not self.is_kind_given:
            raise ValueError(
                f"The map was made from {self.kind} values, but the new ones look like {kind} "
                "values. --layer can choose others."
            )
        work = AnnData(matrix.storable, var=adata.var.copy())
        limits: dict[str, Any] = {
            "min_genes": self.min_genes,
            "max_mito": self.max_mito,
            "min_cells": 0,
        }
        pp.quality_control(work, is_linear=is_linear, **limits)
        return column(work, "qc_passed").to_numpy()

    def features(self, adata: AnnData, layer: str, space: Space) -> tuple[Matrix, pd.Index]:
        """The map's features, scaled as its own were, and the names of those that are absent."""
        matrix = values(adata, layer)
        if self.kind in ("counts", "abundances"):
            matrix = normalized(adata, matrix, self.target_sum)
        if space.features is None:
            if matrix.shape[1] != space.n_features:
                raise ValueError(
                    f"The map has {space.n_features:,} unnamed features, but the input has "
                    f"{matrix.shape[1]:,}."
                )
            return matrix, pd.Index([])
        found = self._positions(space.features, adata)
        missing = space.features[found < 0]
        if len(missing) > (_MAX_MISSING * len(found) if space.projection else 0):
            raise ValueError(
                f"The input lacks {len(missing):,} of the map's {len(found):,} features: "
                f"{examples(missing)}. Its own start {examples(adata.var_names[:3])}."
            )
        matrix = matrix.columns(found[found >= 0]).named(None, None).kept()
        if self.kind == "cytometry" and counts.is_linear_signal(matrix):
            if self.cofactors is None:
                raise ValueError(
                    "The map was made from values that were already transformed, but the new ones "
                    "are on the linear scale. Transform them alike."
                )
            matrix = as_matrix(counts.arcsinh(matrix, self.cofactors[found >= 0]))
        if len(missing) and space.projection:
            matrix = _filled(matrix, found >= 0, space.projection.mean)
        return matrix, missing

    def _positions(self, features: pd.Index, adata: AnnData) -> np.ndarray:
        """Where the input has each feature, by its identifier or its name, or else -1."""
        ours = [*([] if self.gene_ids is None else [self.gene_ids]), features.astype(str)]
        theirs = [adata.var_names, counts.gene_symbols(adata.var)]
        theirs += [pd.Index(adata.var["gene_ids"].astype(str))] if "gene_ids" in adata.var else []

        def positions(wanted: pd.Index, names: pd.Index) -> np.ndarray:
            first = np.flatnonzero(~names.duplicated())
            return np.append(first, -1)[names[first].get_indexer(wanted)]

        options = (positions(wanted, names) for wanted in ours for names in theirs)
        return max(options, key=lambda found: (found >= 0).sum())


def _filled(matrix: Matrix, is_present: np.ndarray, means: np.ndarray) -> Matrix:
    """With the map's mean for each absent feature, which pulls a cell nowhere."""
    ones = sparse.csr_array(np.ones((matrix.shape[0], 1), matrix.dtype))
    filler = ones @ sparse.csr_array(means[None, ~is_present].astype(matrix.dtype))
    joined = Matrix(sparse.hstack([sparse.csr_array(matrix.values), filler], format="csr"))
    return joined.columns(np.argsort(np.argsort(~is_present, kind="stable")))
