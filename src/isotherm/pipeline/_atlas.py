"""A finished map, with what it takes to place new cells on it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm import counts, pp
from isotherm._annotated import (
    ARCSINH,
    NEIGHBORS,
    VARIABLE,
    arcsinh_values,
    column,
    gene_columns,
    lookup,
    normalized,
    record,
    representation,
    values,
)
from isotherm.core import Matrix, Projection, examples, members, sparse_product, working
from isotherm.embed import PHATE, novelty
from isotherm.graph import Index, Kernel, Space, align_onto
from isotherm.pipeline._merge import add_keys

_MAX_MISSING = 0.2
_FAR = 1.5  # times the reach
_NOVEL = 0.1


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Atlas:
    """What `isotherm run` saves as `model.isotherm`. It holds no counts, and no cell's name.

    Examples
    --------
    >>> import isotherm as iso
    >>> cells = iso.datasets.experiment(600, 200)
    >>> atlas = Atlas.from_result(iso.pipeline.run(cells[:500]))
    >>> atlas.place(cells[500:]).obsm["X_phate"].shape
    (100, 2)
    """

    space: Space
    kernel: Kernel
    points: np.ndarray
    positions: np.ndarray
    kind: str | None = None
    """How the values were treated; None for as they came."""
    target_sum: float | None = None
    cofactors: np.ndarray | None = None
    gene_ids: pd.Index | None = None
    use_rep: str | None = None
    clusters: pd.Categorical | None = None
    likelihoods: pd.DataFrame | None = None
    reach: float = np.inf
    """The distance within which 99% of the map's own cells have a neighbour."""
    is_fractional: bool = False
    """Whether values that were taken as they came were other than whole numbers."""

    @classmethod
    def from_result(cls, result: AnnData) -> "Atlas":
        """The map of a result of `run`."""
        if not cls.fits(result):
            raise ValueError("This result lacks its principal axes. Run the analysis again.")
        run, graph = result.uns["run"], result.uns[NEIGHBORS]
        use_rep, variable = run["params"]["use_rep"], result.var[VARIABLE].to_numpy(bool)
        features = pd.Index(result.var_names[variable], dtype=object)
        points = representation(result, f"X_{NEIGHBORS}_pca").values
        width = representation(result, use_rep).shape[1] if use_rep else len(features)
        projection = Projection(**graph["projection"]) if "projection" in graph else None
        space = Space("euclidean", projection, None if use_rep else features, width)
        has_ids = "gene_ids" in result.var and not use_rep
        has_meld = "meld" in run["written"]["uns"]
        likelihoods = lookup(result, "obsm", "meld_likelihood") if has_meld else None
        is_scaled = run["values"] == "cytometry" and result.uns[ARCSINH]["is_applied"]
        listed = sparse.csr_array(lookup(result, "obsp", graph["distances_key"]))
        return cls(
            space=replace(space, is_aligned=run["params"]["batch"] is not None),
            kernel=Kernel(int(result.uns["phate"]["knn"]), PHATE().decay, None),
            points=points,
            positions=np.asarray(lookup(result, "obsm", "X_phate")),
            kind=run["values"],
            target_sum=float(column(result, "qc_total_counts").median()),
            cofactors=result.uns[ARCSINH]["cofactors"][variable] if is_scaled else None,
            gene_ids=pd.Index(result.var["gene_ids"][variable].astype(str)) if has_ids else None,
            use_rep=use_rep,
            reach=float(np.quantile(np.minimum.reduceat(listed.data, listed.indptr[:-1]), 0.99)),
            clusters=column(result, "phate_cluster").array,
            likelihoods=None if likelihoods is None else likelihoods.reset_index(drop=True),
        )

    @staticmethod
    def fits(result: AnnData) -> bool:
        """Whether a result shows how its cells' features led to the points that were searched."""
        use_rep, points = result.uns["run"]["params"]["use_rep"], f"X_{NEIGHBORS}_pca"
        width = representation(result, use_rep).shape[1] if use_rep else result.var[VARIABLE].sum()
        return (
            "projection" in result.uns[NEIGHBORS]
            or lookup(result, "obsm", points).shape[1] == width
        )

    @classmethod
    def from_phate(cls, model: PHATE) -> "Atlas":
        """The map of an estimator that was fitted to data. New values are used as they are."""
        neighbors, kernel = model.graph_.neighbors, model.graph_.settings
        if neighbors is None or kernel is None or neighbors.points is None:
            raise ValueError("This map was fitted to a graph, so it has no features to match.")
        positions = model.graph_.pool(model.embedding_)
        space, points = neighbors.space, neighbors.points
        sums = points if space.projection is None else space.projection.mean * len(neighbors.nodes)
        is_fractional = not np.allclose(sums, np.rint(sums), rtol=1e-12, atol=1e-6)
        reach = float(np.quantile(neighbors.distances[:, 0], 0.99))
        return cls(
            reach=reach,
            space=space,
            kernel=kernel,
            points=points,
            positions=positions,
            is_fractional=is_fractional,
        )

    def __repr__(self) -> str:
        return f"Atlas({len(self.points):,} cells, {self.space.n_features:,} features)"

    def place(
        self,
        adata: AnnData,
        *,
        layer: str | None = None,
        n_jobs: int | None = None,
        verbose: bool | int | None = None,
    ) -> AnnData:
        """A copy of the cells that pass quality control, each among its nearest cells on the map.

        Writes `obsm["X_phate"]`, `obs["map_distance"]`, and `obs["off_map"]` for cells that are far
        from all on the map, or of a kind that it lacks. A run's map also gives
        `obs["phate_cluster"]` and `obsm["meld_likelihood"]`. If the run aligned batches, each input
        is aligned to it; otherwise no cell's position depends on the others.
        """
        with working(n_jobs, verbose):
            result = adata[self._passing(adata, layer or "X")].copy()
            matrix, missing = self._features(result, layer)
            batches = self._batches(result)
            points = self._aligned(self.space.locate(matrix), batches)
            k = min(self.kernel.n_neighbors + 1, len(self.points))
            index = Index(self.points, self.space.metric, k, None, self.space.seed)
            indices, distances = index.query(points, k)
            weights = self.kernel.interpolation(indices, distances, len(self.points))
            found = AnnData(obs=pd.DataFrame(index=result.obs_names))
            found.obsm["X_phate"] = sparse_product(weights, self.positions)
            found.obs["map_distance"] = self.space.full_distances(matrix, distances[:, 0])
            is_off = distances[:, 0] > _FAR * self.reach
            if self.space.projection is not None:
                is_off |= novelty(self.space.projection, matrix, batches) > _NOVEL
            found.obs["off_map"] = is_off
        if self.clusters is not None:
            votes = (
                weights
                @ sparse.eye_array(len(self.clusters.categories), format="csr")[self.clusters.codes]
            )
            codes = np.ravel(votes.argmax(axis=1))
            found.obs["phate_cluster"] = pd.Categorical.from_codes(codes, self.clusters.categories)
        if self.likelihoods is not None:
            shares = weights @ self.likelihoods.to_numpy()
            found.obsm["meld_likelihood"] = pd.DataFrame(
                shares, found.obs_names, self.likelihoods.columns
            )
        facts: dict[str, Any] = {"n_input": adata.n_obs, "missing": missing.to_numpy(dtype=object)}
        written, moved = add_keys(result, found, {})
        record(result, "project", {"layer": layer}, written=written, moved=moved, **facts)
        return result

    def _passing(self, adata: AnnData, layer: str) -> np.ndarray:
        """The cells that pass, if their values are of the kind that the map was made from."""
        matrix = values(adata, layer)
        if self.kind is None or self.use_rep:
            if self.is_fractional and counts.describe_values(matrix) == "counts":
                raise ValueError(
                    "The new values are raw counts, but those that the map was fitted to were not. "
                    "Normalise them alike, or use the model that `isotherm run` writes."
                )
            return np.ones(adata.n_obs, bool)
        if self.kind == "cytometry":
            return matrix.columns(gene_columns(adata)).summary.row_hashes != 0
        kind = counts.describe_values(matrix.columns(gene_columns(adata)))
        if (kind == "transformed") != (self.kind == "transformed"):
            raise ValueError(
                f"The map was made from {self.kind} values, but the new ones look like {kind} "
                "values. --layer can choose others."
            )
        work = AnnData(matrix.values, var=adata.var.copy())
        pp.quality_control(work, is_linear=kind != "transformed", min_cells=0)
        return column(work, "qc_passed").to_numpy()

    def _features(self, adata: AnnData, layer: str | None) -> tuple[Matrix, pd.Index]:
        """The map's features, treated as its own were, and those that the input lacks."""
        if self.use_rep:
            matrix = representation(adata, self.use_rep)
        elif self.cofactors is not None:
            matrix = arcsinh_values(adata, layer, self._cofactors_for(adata))[0]
        else:
            matrix = values(adata, layer or "X")
        if self.kind in ("counts", "abundances") and not self.use_rep:
            matrix = normalized(adata, matrix, self.target_sum)
        if self.space.features is None:
            if matrix.shape[1] != self.space.n_features:
                raise ValueError(
                    f"The map has {self.space.n_features:,} unnamed features, but the input has "
                    f"{matrix.shape[1]:,}."
                )
            return matrix, pd.Index([])
        found = self._positions_in(adata)
        missing = self.space.features[found < 0]
        if len(missing) > _MAX_MISSING * len(found) or (len(missing) and not self.space.projection):
            raise ValueError(
                f"The input lacks {len(missing):,} of the map's {len(found):,} features: "
                f"{examples(missing)}. Its own start {examples(adata.var_names[:3])}."
            )
        matrix = Matrix(matrix.columns(found[found >= 0]).values)
        return (self._filled(matrix, found >= 0) if len(missing) else matrix), missing

    def _positions_in(self, adata: AnnData) -> np.ndarray:
        """Where the input has each feature, by its name or its identifier, or else -1."""
        assert self.space.features is not None
        ours = [
            self.space.features.astype(str),
            *([] if self.gene_ids is None else [self.gene_ids]),
        ]
        theirs = [adata.var_names, counts.gene_symbols(adata.var)]
        theirs += [pd.Index(adata.var["gene_ids"].astype(str))] if "gene_ids" in adata.var else []

        def positions(wanted: pd.Index, names: pd.Index) -> np.ndarray:
            first = np.flatnonzero(~names.duplicated())
            return np.append(first, -1)[names[first].get_indexer(wanted)]

        options = (positions(wanted, names) for wanted in reversed(ours) for names in theirs)
        return max(options, key=lambda found: (found >= 0).sum())

    def _cofactors_for(self, adata: AnnData) -> np.ndarray:
        assert self.cofactors is not None
        cofactors, found = np.ones(adata.n_vars), self._positions_in(adata)
        cofactors[found[found >= 0]] = self.cofactors[found >= 0]
        return cofactors

    def _filled(self, matrix: Matrix, is_present: np.ndarray) -> Matrix:
        """With the map's mean for each absent feature, which pulls a cell nowhere."""
        assert self.space.projection is not None
        means = self.space.projection.mean[~is_present].astype(matrix.dtype)
        filler = sparse.csr_array(np.ones((matrix.shape[0], 1), matrix.dtype)) @ sparse.csr_array(
            means[None]
        )
        joined = Matrix(sparse.hstack([sparse.csr_array(matrix.values), filler], format="csr"))
        return joined.columns(np.argsort(np.argsort(~is_present, kind="stable")))

    def _batches(self, adata: AnnData) -> np.ndarray | None:
        if not self.space.is_aligned:
            return None
        inputs = column(adata, "input") if "input" in adata.obs else np.zeros(adata.n_obs)
        return pd.factorize(inputs, use_na_sentinel=False)[0]

    def _aligned(self, points: np.ndarray, batches: np.ndarray | None) -> np.ndarray:
        aligned, is_ranked = points.copy(), self.space.projection is not None
        for rows in () if batches is None else members(batches):
            aligned[rows] = align_onto(points[rows], self.points, is_ranked, self.space.seed)
        return aligned
