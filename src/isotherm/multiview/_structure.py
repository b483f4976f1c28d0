"""How samples are related, for estimators, folds and shuffles."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from isotherm.core import (
    Shuffles,
    align,
    as_columns,
    check_integer,
    components,
    members,
    without_diagonal,
)
from isotherm.graph import Graph, nearest_neighbors
from isotherm.inference import terms
from isotherm.multiview._clusters import bands, cluster_shuffles
from isotherm.multiview._modes import (
    Spectrum,
    likeliest_gamma,
    patches,
    to_field_modes,
    to_modes,
    without,
)
from isotherm.multiview._views import Views, chosen_rows

Fold = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Independent:
    """Tables whose rows may be shuffled by `shuffles`, and the γ that weighted them."""

    tables: list[np.ndarray]
    shuffles: Shuffles
    gamma: float


class Structure:
    """What makes samples dependent. Pass it to `fit`, or as scikit-learn's `cv`.

    Each part has a row a sample, and is matched by name.

    Parameters
    ----------
    subjects
        Labels of samples from one subject, slide or family. No link joins two subjects. Tests ask
        whether a link holds across subjects, so their power comes from the number of subjects.
    batches, covariates
        Labels, and numbers or labels, whose effects are a nuisance.
    time
        Numbers or dates. Consecutive samples are linked, the more weakly the longer the gap.
    coordinates, knn
        Positions in space, and how many neighbours each is linked to. With no other links, noise is
        taken to be a Brownian field plus an independent part.
    graph
        A `Graph`, or a matrix of links such as a social network.
    n_splits, buffer
        The number of folds, which hold out whole subjects, else stretches of time, space or
        network, else batches. Samples within `buffer` links of held-out ones are not trained on.

    Examples
    --------
    >>> series = Structure(time=range(8), n_splits=2, buffer=1)
    >>> sorted((sorted(test.tolist()), train.tolist()) for train, test in series.split())
    [([0, 1, 2, 3], [5, 6, 7]), ([4, 5, 6, 7], [0, 1, 2])]
    """

    def __init__(
        self,
        *,
        subjects: Any = None,
        batches: Any = None,
        covariates: Any = None,
        time: Any = None,
        coordinates: Any = None,
        graph: Any = None,
        knn: int = 10,
        n_splits: int = 5,
        buffer: int = 0,
    ) -> None:
        check_integer("knn", knn)
        check_integer("n_splits", n_splits, 2)
        check_integer("buffer", buffer, 0)
        self.knn, self.n_splits, self.buffer = knn, n_splits, buffer
        given = {
            "subjects": subjects,
            "batches": batches,
            "covariates": covariates,
            "time": time,
            "coordinates": coordinates,
        }
        graph = graph if graph is None or isinstance(graph, Graph) else Graph(graph)
        self._network = None if graph is None else graph.W
        self.names: pd.Index | None = None if graph is None else graph.names
        n = None if graph is None else graph.n_cells
        self._parts: dict[str, pd.DataFrame] = {}
        for name, values in given.items():
            if values is not None:
                table = self._parts[name] = terms.as_table(values, n, self.names, name)
                if self.names is None and not table.index.equals(pd.RangeIndex(len(table))):
                    self.names = table.index
                n = len(table)
        if n is None:
            raise ValueError(f"A Structure needs a graph, or one of {', '.join(given)}.")
        self.shape = (n,)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        kinds = [*self._parts, *["graph"] * (self._network is not None)]
        return f"Structure of {len(self):,} samples: {', '.join(kinds)}"

    def __getitem__(self, key: Any) -> Self:
        rows, part = chosen_rows(key, len(self)), copy.copy(self)
        part._parts = {name: table.iloc[rows] for name, table in self._parts.items()}
        part._network = None if self._network is None else self._network[rows][:, rows]
        part.names, part.shape = None if self.names is None else self.names[rows], (len(rows),)
        return part

    def beside(self, n: int, names: pd.Index | None) -> Self:
        """For these samples, in their order."""
        part = self[align(self.names, names, "the structure", "sample")]
        if len(part) != n:
            raise ValueError(f"The structure has {len(part):,} samples, and the data {n:,}.")
        return part

    def codes(self, kind: str) -> np.ndarray | None:
        """A number for each sample's subject or batch."""
        return terms.row_codes(self._parts[kind]) if kind in self._parts else None

    def _points(self) -> np.ndarray:
        return as_columns(self._parts["coordinates"], "coordinates").to_array().astype(float)

    def links(self) -> sparse.csr_array | None:
        """Links in time, space and the graph, with a mean degree of 1."""
        subjects, found = self.codes("subjects"), []
        groups = np.zeros(len(self), int) if subjects is None else subjects
        if "time" in self._parts:
            found.append(_chains(terms.as_times(self._parts["time"].iloc[:, 0]), groups))
        if "coordinates" in self._parts:
            found.append(_neighbors(self._points(), groups, self.knn))
        if self._network is not None:
            if np.not_equal(*(groups[ends] for ends in self._network.nonzero())).any():
                raise ValueError("The graph links different subjects. Give it without subjects.")
            found.append(self._network)
        found = [links * (len(self) / links.sum()) for links in found if links.sum()]
        return sparse.csr_array(sum(found[1:], found[0]) / len(found)) if found else None

    def nuisance(self) -> np.ndarray:
        """Independent columns for the intercept, the batches and the covariates."""
        columns = [terms.covariate_columns(self._parts.get("covariates"), len(self), None)]
        if (batches := self.codes("batches")) is not None:
            columns.append(terms.standard(np.eye(batches.max() + 1)[batches]))
        axes = terms.basis(np.hstack(columns)) * np.sqrt(len(self))
        if axes.shape[1] + 4 > len(self):
            raise ValueError(
                "The batches and covariates leave fewer than 3 samples' worth of data."
            )
        return terms.with_intercept(axes)

    def modes(
        self, tables: list[np.ndarray], *, on_graph: bool = False
    ) -> tuple[list[np.ndarray], Spectrum | None]:
        """The tables rotated into modes, and their spectrum; None if samples are not linked."""
        values, groups = np.hstack(tables), self.codes("subjects")
        is_linked = on_graph or "time" in self._parts or self._network is not None
        if "coordinates" in self._parts and not is_linked:
            rotated, variances, points = np.empty(values.shape), np.empty(len(self)), self._points()
            for rows in members(np.zeros(len(self), int) if groups is None else groups):
                rotated[rows], variances[rows] = to_field_modes(values[rows], points[rows])
            spectrum = Spectrum(variances / variances.mean(), is_field=True)
        else:
            links = self.links()
            if groups is None:
                if links is None:
                    return tables, None
                groups = components(links)
            rotated, frequencies = to_modes(values, links, groups)
            spectrum = Spectrum(frequencies)
        return np.hsplit(rotated, np.cumsum([own.shape[1] for own in tables])[:-1]), spectrum

    def clusters(self, spectrum: Spectrum | None, whitened: list[np.ndarray]) -> np.ndarray:
        """Labels of the modes that a test must keep together: a subject's, or a band in time."""
        if (subjects := self.codes("subjects")) is not None and subjects.any():
            return subjects
        if spectrum is not None and "time" in self._parts:
            return bands(spectrum.eigenvalues, whitened)
        return np.arange(len(self))

    def independent(self, tables: list[np.ndarray], gamma: Any = "auto") -> Independent:
        """Whiten the rows, and take the nuisance out."""
        (design, *tables), spectrum = self.modes([self.nuisance(), *tables])
        roots = np.ones((len(self), 1))
        if spectrum is not None:
            gamma = likeliest_gamma(tables, design, spectrum) if gamma == "auto" else gamma
            roots = np.sqrt(spectrum.precisions(gamma))[:, None]
        found, kept = zip(*(without(own * roots, design * roots) for own in tables), strict=True)
        if spectrum is not None:
            clusters = self.clusters(spectrum, [own * roots for own in tables])
            return Independent(list(found), cluster_shuffles(clusters[kept[0]]), gamma)
        batches = self.codes("batches")
        blocks = 0 * kept[0] if batches is None else batches[kept[0]]
        return Independent(list(found), Shuffles(blocks, within=True), 0.0)

    def whiten(self, views: Any, gamma: Any = "auto") -> list[np.ndarray]:
        """The views with independent rows of mean zero, for any linear method.

        The rows are no longer samples, and there is one fewer for each nuisance column.
        """
        views = Views.of(views)
        tables = [table.to_array().astype(float) for table in views.complete()]
        tables = [table - table.mean(axis=0) for table in tables]
        return self.beside(len(views), views.samples).independent(tables, gamma).tables

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """The number of folds, which is less than `n_splits` for few subjects or batches."""
        return len(list(self.split(X)))

    def split(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Fold]:
        """Yield the training and held-out rows of X."""
        own = self
        if X is not None:
            if isinstance(X, pd.Series | pd.DataFrame | Views):
                own = self.beside(len(X), X.index)
            else:
                own = self.beside(np.shape(X)[0], getattr(X, "obs_names", None))
        yield from folds(len(own), self.n_splits, 0, own)


def folds(
    n: int, cv: Any, seed: int, structure: Structure | None = None, classes: Any = None
) -> list[Fold]:
    """Training and held-out rows, for a number of folds, a splitter, or a list of such pairs."""
    if (np.iterable(cv) and not isinstance(cv, str)) or hasattr(cv, "get_n_splits"):
        pairs = cv.split(np.zeros((n, 1)), classes) if hasattr(cv, "split") else cv
        return [(chosen_rows(train, n), chosen_rows(test, n)) for train, test in pairs]
    check_integer("cv", cv, 2)
    groups, rows = None, np.arange(n)
    if structure is not None:
        groups, links = structure.codes("subjects"), structure.links()
        if links is not None and (groups is None or not groups.any()):
            parts = patches(links, min(int(cv), n))
            return [(_beyond(links, test, structure.buffer), test) for test in parts]
        groups = structure.codes("batches") if groups is None else groups
    if groups is not None and groups.any():
        count = min(cv, groups.max() + 1)
        if classes is None or np.bincount(classes).min() < count:
            return list(GroupKFold(count).split(rows, groups=groups))
        return list(StratifiedGroupKFold(count).split(rows, classes, groups))
    count = min(cv, n if classes is None else np.bincount(classes).min())
    splitter = KFold if classes is None else StratifiedKFold
    return list(splitter(count, shuffle=True, random_state=seed % 2**32).split(rows, classes))


def _beyond(links: sparse.csr_array, rows: np.ndarray, hops: int) -> np.ndarray:
    is_near = np.isin(np.arange(links.shape[0]), rows)
    for _ in range(hops):
        is_near |= links @ is_near > 0
    if (~is_near).sum() < 3:
        raise ValueError(f"buffer={hops} leaves a fold almost nothing to train on.")
    return np.flatnonzero(~is_near)


def _chains(times: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
    order = np.lexsort((times, groups))
    is_linked = np.diff(groups[order]) == 0
    first, second = order[:-1][is_linked], order[1:][is_linked]
    gaps = times[second] - times[first]
    shortest = np.median(gaps[gaps > 0]) / 10 if gaps.any() else 1
    links = sparse.csr_array((1 / gaps.clip(shortest), (first, second)), (len(times),) * 2)
    return links + links.T


def _neighbors(points: np.ndarray, groups: np.ndarray, knn: int) -> sparse.csr_array:
    ends = [np.zeros((2, 0), int)]
    for rows in members(groups):
        if k := min(knn, len(rows) - 1):
            near = nearest_neighbors(points[rows], k)[0]
            ends.append(np.array([np.repeat(rows, k), rows[near].ravel()]))
    pairs = np.hstack(ends)
    links = sparse.csr_array((np.ones(pairs.shape[1]), tuple(pairs)), (len(points),) * 2)
    return without_diagonal(sparse.csr_array(links + links.T))


def splitter_beside(cv: Any, views: Views) -> Any:
    """A `cv` whose rows are these samples, in their order."""
    return cv.beside(len(views), views.samples) if isinstance(cv, Structure) else cv


def checked_structure(structure: Any, n: int, names: pd.Index | None) -> Structure | None:
    """The structure of these samples, if there is one."""
    if structure is not None and not isinstance(structure, Structure):
        raise ValueError(f"structure must be a Structure, and not {type(structure).__name__}.")
    return None if structure is None else structure.beside(n, names)
