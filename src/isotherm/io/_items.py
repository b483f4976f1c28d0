"""A model's state as a flat list of JSON items and arrays, and back."""

import math
from collections.abc import Callable
from datetime import date, datetime, timedelta, timezone
from functools import cached_property
from importlib import import_module
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from isotherm.core import Matrix, Stream, extra

# The only classes that a file can name. The keys are part of the format; the homes may move.
CLASSES = {
    "Arcsinh": "counts._transformers.Arcsinh",
    "Atlas": "pipeline._atlas.Atlas",
    "BatchRemover": "inference._batch_removal.BatchRemover",
    "CCA": "multiview._cca.CCA",
    "CenteredLogRatio": "counts._transformers.CenteredLogRatio",
    "CooperativeClassifier": "multiview._cooperative.CooperativeClassifier",
    "CooperativeRegressor": "multiview._cooperative.CooperativeRegressor",
    "Core": "inference._core.Core",
    "CoreDetector": "inference._core.CoreDetector",
    "CountDenoiser": "denoise._counts.CountDenoiser",
    "CountDenoiser.Chooser": "denoise._counts._Chooser",
    "CountDenoiser.Reader": "denoise._counts._Reader",
    "CountDenoiser.Scales": "denoise._blend.Scales",
    "CountDenoiser.Splitter": "denoise._molecules.Splitter",
    "DIG": "embed._dig.DIG",
    "DIG.Covariances": "embed._window_features.Covariances",
    "DIG.Gaussian": "embed._window_distances.Gaussian",
    "DIG.Histograms": "embed._window_features.Histograms",
    "DIG.Mahalanobis": "embed._window_distances.Mahalanobis",
    "DeepCCA": "neural._deep_cca.DeepCCA",
    "DiffusionMap": "embed._diffusion_map.DiffusionMap",
    "DropoutCurve": "factor._dropout.DropoutCurve",
    "FusionSegmenter": "neural._segmenter.FusionSegmenter",
    "GRAE": "neural._grae.GRAE",
    "Graph": "graph._graph.Graph",
    "InformationSelector": "information._selection.InformationSelector",
    "Kernel": "graph._kernel.Kernel",
    "LesionSegmenter": "applications.brain._segmenter.LesionSegmenter",
    "LesionSegmenter.Forest": "applications.brain._classifiers.Forest",
    "LesionSegmenter.Linear": "applications.brain._classifiers.Linear",
    "LibrarySize": "counts._transformers.LibrarySize",
    "MAGIC": "denoise._magic.MAGIC",
    "MELD": "compare._meld.MELD",
    "MMF": "factor._mmf.MMF",
    "MMF.Levels": "factor._levels.Levels",
    "Mapper": "applications.earth._mapper.Mapper",
    "Matrix": "core._matrix.Matrix",
    "MedianOfRatios": "counts._transformers.MedianOfRatios",
    "MosaicFactors.Principal": "multiview._translation.Principal",
    "MosaicFactors": "multiview._mosaic.MosaicFactors",
    "MosaicFactors.Loadings": "multiview._variational.Loadings",
    "Neighbors": "graph._neighbors.Neighbors",
    "PHATE": "embed._phate.PHATE",
    "PixelForest": "applications.earth._forest.PixelForest",
    "ProbabilityForest": "embed._voting.ProbabilityForest",
    "Projection": "core._pca.Projection",
    "RFPHATE": "embed._rfphate.RFPHATE",
    "RFPHATE.Columns": "embed._columns.Columns",
    "RFPHATE.Forest": "embed._forest.Forest",
    "RFPHATE.Targets": "embed._targets.Targets",
    "RFPHATE.Trees": "embed._trees.Trees",
    "RandomizedNetworks": "neural._randomized.RandomizedNetworks",
    "RandomizedNetworks.Stack": "neural._members.Stack",
    "Recipe": "pipeline._recipe.Recipe",
    "SAUCIE": "neural._saucie.SAUCIE",
    "Scaling": "neural._rows.Scaling",
    "Simulator": "multiview._simulator.Simulator",
    "Simulator.Counts": "multiview._marginals.Counts",
    "Simulator.Gaussian": "multiview._marginals.Gaussian",
    "Space": "graph._neighbors.Space",
    "SparseCCA": "multiview._sparse_cca.SparseCCA",
    "Structure": "multiview._structure.Structure",
    "StructuredRegression": "multiview._regression.StructuredRegression",
    "TransferFunction": "dynamics._transfer.TransferFunction",
    "TransferFunction.Linear": "dynamics._baselines.Linear",
    "TransferFunction.Trees": "dynamics._boosting.Trees",
    "VertexFrequencyCluster": "compare._vertex_frequency.VertexFrequencyCluster",
    "ZIFA": "factor._zifa.ZIFA",
    "ZIFA.Factors": "factor._zifa.Factors",
    "ZIMM": "factor._zimm.ZIMM",
    "ZIMM.Mixture": "factor._zimm.Mixture",
}
_CACHES = ("_searched",)
_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def class_name(value: Any) -> str | None:
    """The format's name for a value's class, if it has one."""
    home = f"{type(value).__module__}.{type(value).__qualname__}"
    return next((name for name, known in CLASSES.items() if home == f"isotherm.{known}"), None)


def state_of(value: Any) -> dict[str, Any]:
    """An object's attributes, without those that it works out again by itself."""
    return {
        name: part
        for name, part in vars(value).items()
        if name not in _CACHES and not isinstance(getattr(type(value), name, None), cached_property)
    }


class Encoder:
    """Each item is [kind, parts...], and refers to earlier ones as {"item": position}."""

    def __init__(self) -> None:
        self.items: list[list[Any]] = []
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, tuple[Any, dict[str, int]]] = {}

    def encode(self, value: Any) -> Any:
        """A JSON scalar, or a reference. What is shared in memory is stored once."""
        if type(value) in (type(None), bool, int, str):
            return value
        if type(value) is float and math.isfinite(value):
            return value
        if id(value) not in self._seen:
            kind, *parts = self._split(value)
            self.items.append([kind, *map(self.encode, parts)])
            self._seen[id(value)] = value, {"item": len(self.items) - 1}  # held, so ids stay unique
        return self._seen[id(value)][1]

    def _split(self, value: Any) -> tuple[Any, ...]:
        match value:
            case Stream():
                return self._split(Matrix(value.values, value.row_names, value.column_names))
            case np.ndarray() if value.dtype == object:
                return "objects", value.shape, *value.ravel().tolist()
            case np.ndarray():
                self.arrays.append(value)
                return "array", len(self.arrays) - 1
            case np.generic():
                return "scalar", np.asarray(value)
            case float():
                return "float", str(value)
            case list() | tuple() | set():
                return next(k.__name__ for k in (list, tuple, set) if isinstance(value, k)), *value
            case range():
                return "range", value.start, value.stop, value.step
            case dict():
                return "dict", list(value), list(value.values())
            case sparse.csr_array():
                return "csr", value.data, value.indices, value.indptr, value.shape
            case np.random.Generator():
                return "Generator", value.bit_generator.state
            case np.random.RandomState():
                return "RandomState", value.get_state()
        if name := class_name(value):
            return "object", name, state_of(value)
        return _split_pandas(value)


def _split_pandas(value: Any) -> tuple[Any, ...]:
    def values(of: Any) -> Any:
        return of.to_numpy() if isinstance(of.dtype, np.dtype) else of.array

    match value:
        case pd.DataFrame():
            return "DataFrame", value.index, value.columns, *(values(x) for _, x in value.items())
        case pd.Series():
            return "Series", values(value), value.index, value.name
        case pd.RangeIndex():
            return "RangeIndex", range(value.start, value.stop, value.step), value.name
        case pd.MultiIndex():
            return "MultiIndex", *map(value.get_level_values, range(value.nlevels))
        case pd.Index():
            return "Index", values(value), value.name
        case pd.Interval() | datetime() | timedelta():
            return "Entry", pd.Index([value])
        case date():
            return "date", value.isoformat()
        case PurePath():
            return "Path", str(value)
        case pd.Categorical():
            return "Categorical", value.codes, value.categories, value.ordered
        case pd.arrays.IntervalArray():
            return "Intervals", value.left, value.right, value.closed
        case pd.arrays.DatetimeArray() if value.tz is not None:
            return "Zoned", value.tz_convert(None).to_numpy(), _zone(value.tz)
        case pd.api.extensions.ExtensionArray() if value.dtype.kind in "iufbOU":
            kind = None if isinstance(value.dtype, pd.StringDtype) else value.dtype.name
            return "Nullable", value.to_numpy(object, na_value=None), kind
    raise TypeError(
        f"{value!r} cannot be saved, since a file holds data and no code. Name a metric instead of "
        "passing a function, and give labels as text or numbers."
    )


def _zone(zone: Any) -> str:
    """A name that can be read back. Times in a zone without one are kept in UTC."""
    is_named = hasattr(zone, "key") or hasattr(zone, "zone") or isinstance(zone, timezone)
    return str(zone) if is_named else "UTC"


def decode(root: Any, items: list[list[Any]], read_array: Callable[[int], np.ndarray]) -> Any:
    """Build the items in order, and return the one that `root` refers to."""
    builders = _BUILDERS | {"array": read_array}
    built: list[Any] = []
    for kind, *parts in items:
        built.append(builders[kind](*(built[x["item"]] if type(x) is dict else x for x in parts)))
    return built[root["item"]]


def _object(name: str, state: dict[str, Any]) -> Any:
    if name not in CLASSES:
        raise ValueError(f"it holds a {name}, which this isotherm lacks. A newer one may read it")
    module, _, attribute = CLASSES[name].rpartition(".")
    if module.startswith("neural."):
        extra("torch", "neural")
    built = object.__new__(getattr(import_module(f"isotherm.{module}"), attribute))
    vars(built).update(state)
    return built


def _csr(data: Any, indices: Any, starts: Any, shape: tuple[int, int]) -> sparse.csr_array:
    matrix = sparse.csr_array((data, indices, starts), shape)
    matrix.check_format()
    return matrix


def _generator(state: dict[str, Any]) -> np.random.Generator:
    bits = getattr(np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])])()
    bits.state = state
    return np.random.Generator(bits)


def _random_state(state: tuple[Any, ...]) -> np.random.RandomState:
    generator = np.random.RandomState()
    generator.set_state(state)
    return generator


def _series(values: Any, index: Any = None, name: Any = None) -> pd.Series:
    return pd.Series(values, index, values.dtype, name)


def _frame(index: pd.Index, columns: pd.Index, *values: Any) -> pd.DataFrame:
    table = pd.DataFrame(dict(enumerate(map(_series, values))), pd.RangeIndex(len(index)))
    return table.set_axis(index).set_axis(columns, axis=1)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "objects": lambda shape, *values: np.fromiter(values, object, len(values)).reshape(shape),
    "scalar": lambda array: array[()],
    "float": float,
    "list": lambda *values: list(values),
    "tuple": lambda *values: values,
    "set": lambda *values: set(values),
    "range": range,
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "csr": _csr,
    "Generator": _generator,
    "RandomState": _random_state,
    "object": _object,
    "DataFrame": _frame,
    "Series": _series,
    "RangeIndex": lambda span, name: pd.RangeIndex(span, name=name),
    "MultiIndex": lambda *levels: pd.MultiIndex.from_arrays(levels),
    "Index": lambda values, name: pd.Index(values, values.dtype, name=name, tupleize_cols=False),
    "Categorical": pd.Categorical.from_codes,
    "Entry": lambda index: index[0],
    "date": date.fromisoformat,
    "Path": Path,
    "Intervals": pd.arrays.IntervalArray.from_arrays,
    "Zoned": lambda times, zone: pd.DatetimeIndex(times, tz="UTC").tz_convert(zone).array,
    "Nullable": lambda values, kind: pd.Series(values, dtype=kind).array,
}
