"""An AnnData some of whose matrices are streams, and what anndata cannot do with those."""

from collections.abc import Collection, Sequence
from typing import Any

import anndata
import numpy as np
from anndata import AnnData
from scipy import sparse

from isotherm.core import Matrix, Scratch, Stream, as_stream

anndata.abc.CSRDataset.register(Stream)  # so that an AnnData will hold one

Streams = dict[tuple[str, ...], Stream]
"""By their place, such as ("layers", "counts")."""

_MAPPINGS = ("layers", "obsm", "obsp")
_NARROW = 10  # columns


def detach(
    adata: AnnData, also: Collection[Any] = (), dask: bool = True
) -> tuple[AnnData, Streams]:
    """The AnnData with an empty stand-in for each matrix that is not in memory, and those.

    Matrices at the places in `also` go too, and Dask arrays stay unless `dask`.
    """
    streams: Streams = {}
    found = _matrices(adata)
    for place, value in found.items():
        stream = None if hasattr(value, "dask") and not dask else as_stream(value)
        if stream is None and place in also and not hasattr(value, "columns"):
            stream = _over(value)
        if stream is not None:
            streams[place], found[place] = stream, sparse.csr_matrix(stream.shape, dtype=np.float32)
    if not streams:
        return adata, streams
    parts: dict[str, Any] = {
        x: {key[1]: value for key, value in found.items() if key[0] == x} for x in _MAPPINGS
    }
    raw = adata.raw and {"X": found["raw", "X"], "var": adata.raw.var, "varm": dict(adata.raw.varm)}
    parts |= {x: dict(getattr(adata, x)) for x in ("varm", "varp", "uns")}
    light = AnnData(found.get(("X",)), adata.obs, adata.var, raw=raw, **parts)
    return light.to_memory() if dask else light, streams


def attach(adata: AnnData, matrices: dict[tuple[str, ...], Any]) -> AnnData:
    """The AnnData, with each matrix put in its place."""
    for place, matrix in matrices.items():
        if place == ("X",):
            adata.X = matrix
        elif adata.raw is not None and place == ("raw", "X"):
            adata.raw = AnnData(matrix, var=adata.raw.var, varm=dict(adata.raw.varm))
        else:
            getattr(adata, place[0])[place[1]] = matrix
    return adata


def subset(adata: AnnData, cells: Any = slice(None), genes: Any = slice(None)) -> AnnData:
    """A copy of the cells under a mask, and of the chosen genes, for which no stream is read."""
    light, streams = detach(adata, dask=False)
    rows, columns = np.arange(adata.n_obs)[cells], np.arange(adata.n_vars)[genes]
    across = {"X": columns, "layers": columns, "obsp": rows}
    chosen = {
        place: x.rows(rows).columns(across.get(place[0], np.arange(x.shape[1])))
        for place, x in streams.items()
    }
    part = light[cells] if isinstance(genes, slice) else light[cells, genes]
    return attach(part.to_memory(copy=True) if part.isbacked else part.copy(), chosen)


def stack(parts: Sequence[AnnData]) -> AnnData:
    """`anndata.concat` of parts with the same genes, for which no stream is read."""
    places = {place for part in parts for place in detach(part)[1]}
    lights, streams = zip(*(detach(part, places) for part in parts), strict=True)
    adata = anndata.concat(lights, join="inner")
    shared = {
        place: Stream.stack([x[place].columns(np.arange(value.shape[1])) for x in streams])
        for place, value in _matrices(adata).items()
        if place in places
    }
    return attach(adata, shared)


def load_streams(adata: AnnData) -> AnnData:
    """The AnnData, with its streams read into memory."""
    streams = {place: x for place, x in _matrices(adata).items() if isinstance(x, Stream)}
    return attach(adata, {place: x.to_memory() for place, x in streams.items()})


def read_streaming(group: Any) -> AnnData:
    """The AnnData in an HDF5 or zarr group, with its large matrices left there."""

    def read(item: Any, narrow: int = 0) -> Any:
        kind = item.attrs.get("encoding-type")
        if kind in ("csr_matrix", "csc_matrix"):
            return as_stream(anndata.io.sparse_dataset(item))
        is_table = kind == "array" and item.ndim == 2 and item.dtype.kind in "fiub"
        return (
            as_stream(item) if is_table and item.shape[1] > narrow else anndata.io.read_elem(item)
        )

    def read_all(group: Any) -> dict[str, Any]:
        found = {}
        for key in set(group) & {"X", "raw", "obs", "var", "uns", "varm", "varp", *_MAPPINGS}:
            item = group[key]
            if key in _MAPPINGS:
                found[key] = {x: read(item[x], _NARROW * (key == "obsm")) for x in item}
            else:
                is_raw = item.attrs.get("encoding-type") == "raw"
                found[key] = read_all(item) if is_raw else read(item)
        return found

    return AnnData(**read_all(group))


def bytes_in_memory(adata: AnnData) -> int:
    """What its matrices take, apart from those on disk or in Dask."""
    return sum(map(_n_bytes, _matrices(adata).values()))


def spill(adata: AnnData, scratch: Scratch) -> AnnData:
    """The AnnData, with X and its layers moved from memory to a temporary file."""
    held = {
        p: x for p, x in _matrices(adata).items() if p[0] not in ("obsm", "obsp") and _n_bytes(x)
    }
    return attach(
        adata, {place: _over(x).kept(always=True, into=scratch) for place, x in held.items()}
    )


def _n_bytes(value: Any) -> int:
    if sparse.issparse(value):
        return value.nnz * (value.dtype.itemsize + 4)
    return value.nbytes if isinstance(value, np.ndarray) else 0


def _over(value: Any) -> Stream:
    values = sparse.csr_array(value) if sparse.issparse(value) else np.asarray(value)
    return Stream.over(Matrix(values), is_raw=True)


def _matrices(adata: AnnData) -> dict[tuple[str, ...], Any]:
    found: dict[tuple[str, ...], Any] = {("X",): adata.X, ("raw", "X"): adata.raw and adata.raw.X}
    for name in _MAPPINGS:
        found |= {(name, key): x for key, x in getattr(adata, name).items() if key is not None}
    return {place: value for place, value in found.items() if value is not None}
