"""A finished map, with what it takes to place new cells on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from isotherm._annotated import NEIGHBORS, VARIABLE, column, lookup, record
from isotherm.core import Projection, members, sparse_product, working
from isotherm.embed import PHATE, novelty
from isotherm.graph import Index, Kernel, Space, align_onto
from isotherm.io import subset
from isotherm.pipeline._merge import add_keys
from isotherm.pipeline._recipe import Recipe

_FAR = 1.5  # times the reach
_NOVEL = 0.1
_VARIED = 0.4  # of the variance along the map's main axes
_MAIN_AXES = 3
_POINTS = f"X_{NEIGHBORS}_pca"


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

    recipe: Recipe
    space: Space
    kernel: Kernel
    points: np.ndarray
    positions: np.ndarray
    reach: float
    """The distance within which 99% of the map's own cells have a neighbour."""
    clusters: pd.Categorical | None = None
    likelihoods: pd.DataFrame | None = None

    @staticmethod
    def fits(result: AnnData) -> bool:
        """Whether a result shows how its cells' features led to the points that were searched."""
        is_whole = lookup(result, "obsm", _POINTS).shape[1] == result.var[VARIABLE].sum()
        has_axes = "projection" in result.uns[NEIGHBORS]
        return result.uns["run"]["params"]["use_rep"] is None and (has_axes or is_whole)

    @classmethod
    def from_result(cls, result: AnnData) -> Atlas:
        """The map of a result of `run`."""
        if not cls.fits(result):
            raise ValueError("This result does not show how genes led to its map, as with use_rep.")
        run, graph = result.uns["run"], result.uns[NEIGHBORS]
        features = pd.Index(result.var_names[result.var[VARIABLE].to_numpy(bool)], dtype=object)
        projection = Projection(**graph["projection"]) if "projection" in graph else None
        is_aligned, has_meld = run["params"]["batch"] is not None, "meld" in run["written"]["uns"]
        likelihoods = lookup(result, "obsm", "meld_likelihood") if has_meld else None
        listed = sparse.csr_array(lookup(result, "obsp", graph["distances_key"]))
        return cls(
            recipe=Recipe.of(result),
            space=Space("euclidean", projection, features, len(features), is_aligned=is_aligned),
            kernel=Kernel(int(result.uns["phate"]["knn"]), PHATE().decay, None),
            points=np.asarray(lookup(result, "obsm", _POINTS)),
            positions=np.asarray(lookup(result, "obsm", "X_phate")),
            reach=float(np.quantile(np.minimum.reduceat(listed.data, listed.indptr[:-1]), 0.99)),
            clusters=column(result, "phate_cluster").array,
            likelihoods=None if likelihoods is None else likelihoods.reset_index(drop=True),
        )

    @classmethod
    def from_phate(cls, model: PHATE) -> Atlas:
        """The map of an estimator that was fitted to data. New values are used as they are."""
        neighbors, kernel = model.graph_.neighbors, model.graph_.settings
        if neighbors is None or kernel is None or neighbors.points is None:
            raise ValueError("This map was fitted to a graph, so it has no features to match.")
        space, points = neighbors.space, neighbors.points
        sums = points if space.projection is None else space.projection.mean * len(neighbors.nodes)
        return cls(
            recipe=Recipe(is_fractional=not np.allclose(sums, np.rint(sums), 1e-12, 1e-6)),
            space=space,
            kernel=kernel,
            points=points,
            positions=model.graph_.pool(model.embedding_),
            reach=float(np.quantile(neighbors.distances[:, 0], 0.99)),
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
        of varied cells is aligned to it; otherwise no cell's position depends on the others.
        """
        with working(n_jobs, verbose):
            layer = self.recipe.source(adata, layer)
            result = subset(adata, self.recipe.passing(adata, layer))
            matrix, missing = self.recipe.features(result, layer, self.space)
            points, is_ranked = self.space.locate(matrix).copy(), self.space.projection is not None
            for rows in (batches := self._batches(result, points)):
                points[rows] = align_onto(points[rows], self.points, is_ranked, self.space.seed)
            k = min(self.kernel.n_neighbors + 1, len(self.points))
            index = Index(self.points, self.space.metric, k, None, self.space.seed)
            indices, distances = index.query(points, k)
            found = self._interpolated(result.obs_names, indices, distances)
            found.obs["map_distance"] = self.space.full_distances(matrix, distances[:, 0])
            is_off = distances[:, 0] > _FAR * self.reach
            if self.space.projection is not None:
                is_off |= novelty(self.space.projection, matrix, batches) > _NOVEL
            found.obs["off_map"] = is_off
        facts: dict[str, Any] = {"n_input": adata.n_obs, "missing": missing.to_numpy(dtype=object)}
        written, moved = add_keys(result, found, {})
        record(result, "project", {"layer": layer}, written=written, moved=moved, **facts)
        return result

    def _batches(self, adata: AnnData, points: np.ndarray) -> list[np.ndarray]:
        """The inputs to align. In one of a single cell type, that type would pass for the batch."""
        if not self.space.is_aligned:
            return []
        inputs = column(adata, "input") if "input" in adata.obs else np.zeros(adata.n_obs)
        main = slice(_MAIN_AXES if self.space.projection else None)
        enough = _VARIED * self.points[:, main].var(axis=0).sum()
        groups = members(pd.factorize(inputs, use_na_sentinel=False)[0])
        return [rows for rows in groups if points[rows, main].var(axis=0).sum() > enough]

    def _interpolated(self, names: pd.Index, indices: np.ndarray, distances: np.ndarray) -> AnnData:
        weights = self.kernel.interpolation(indices, distances, len(self.points))
        found = AnnData(obs=pd.DataFrame(index=names))
        found.obsm["X_phate"] = sparse_product(weights, self.positions)
        if (clusters := self.clusters) is not None:
            ballots = sparse.eye_array(len(clusters.categories), format="csr")[clusters.codes]
            codes = np.ravel((weights @ ballots).argmax(axis=1))
            found.obs["phate_cluster"] = pd.Categorical.from_codes(codes, clusters.categories)
        if (table := self.likelihoods) is not None:
            found.obsm["meld_likelihood"] = pd.DataFrame(
                weights @ table.values, names, table.columns
            )
        return found
