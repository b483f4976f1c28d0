"""Cell Ranger's files, and other Matrix Market files."""

import io
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.io import mminfo, mmread

from isotherm.core import check_sparse, in_memory, stream_group, suggest
from isotherm.io._matching import is_counting
from isotherm.io._orientation import oriented, unnamed
from isotherm.io._reading import Hints, Refusal, check_claim, narrow, open_bytes
from isotherm.io._streams import subset

_LISTS = {"barcodes": "barcodes|cells", "features": "features|genes"}
_SHORTEST_ENTRY = 2  # bytes
_BEST_COMPRESSION = 1032  # gzip's


def read_mtx(path: Path, hints: Hints) -> AnnData:
    """A Matrix Market file, with the lists of barcodes and features that lie beside it."""
    with io.BufferedReader(open_bytes(path)) as stream:
        *shape, n_entries, _, field, _ = mminfo(io.BytesIO(stream.read(2**20)))
    most = path.stat().st_size * (1 if path.suffix.lower() == ".mtx" else _BEST_COMPRESSION)
    if n_entries * _SHORTEST_ENTRY > most or field == "complex":
        raise Refusal(f"its header claims {n_entries:,} {field} entries, which it cannot hold.")
    check_claim(shape, 32 * n_entries)
    lists = {kind: _beside(path, kind) for kind in _LISTS}
    sizes = {kind: len(table) for kind, table in lists.items() if table is not None}
    if list(sizes) == ["barcodes"]:
        raise Refusal("it has a list of barcodes beside it, but none of features or genes.")
    fits = [
        genes_in
        for genes_in, (n_features, n_cells) in (("rows", shape), ("columns", shape[::-1]))
        if (sizes.get("features", n_features), sizes.get("barcodes", n_cells))
        == (n_features, n_cells)
        and hints.genes_in in (None, genes_in)
    ]
    if not fits:
        listed = " and ".join(f"{size:,} {kind}" for kind, size in sizes.items())
        raise Refusal(f"it is {shape[0]:,} x {shape[1]:,}, but the lists beside it have {listed}.")
    with io.BufferedReader(open_bytes(path), 2**20) as stream:
        X = sparse.coo_matrix(mmread(path if path.suffix.lower() == ".mtx" else stream))
    X.data = narrow(X.data)
    if not sizes:
        return oriented(X, unnamed(shape[0]), unnamed(shape[1]), hints)
    X = (X.T if fits[0] == "rows" else X).tocsr()
    barcodes, features = lists["barcodes"], lists["features"]
    var = None
    if features is not None:
        columns = ["gene_ids", "name", "feature_types"][: features.shape[1]]
        var = features.iloc[:, :3].set_axis(columns, axis=1)
        var = var.set_index(columns[:2][-1]).rename_axis(None)
    obs = None if barcodes is None else pd.DataFrame(index=barcodes.iloc[:, 0].rename(None))
    return _of_genome(AnnData(X, obs=obs, var=var), hints.genome)


def read_h5(file: h5py.File, hints: Hints, stays: bool) -> AnnData:
    """Cell Ranger's HDF5, of any version. Several genomes come side by side."""
    groups = {name: item for name, item in file.items() if holds_matrix(item)}
    genomes = {name: _read_group(group, stays) for name, group in groups.items()}
    return side_by_side(genomes, hints.genome)


def holds_matrix(item: Any) -> bool:
    """Whether this is a group as Cell Ranger writes them."""
    return isinstance(item, h5py.Group) and {"barcodes", "data", "indptr"} <= item.keys()


def side_by_side(genomes: dict[str, AnnData], wanted: str | None) -> AnnData:
    """Join the genomes that Cell Ranger 1 and 2 keep apart, as later versions do."""
    parts = list(genomes.values())
    for name, part in genomes.items():
        if "genome" not in part.var and name != "matrix":
            part.var["genome"] = name
    if len(parts) == 1:
        return _of_genome(parts[0], wanted)
    cells = pd.Index(np.concatenate([part.obs_names for part in parts])).unique()
    # A barcode that was called for one species alone has no counts of the other.
    blocks = [
        sparse.identity(len(cells), np.float32, "csr")[:, cells.get_indexer(part.obs_names)]
        @ in_memory(part.X)
        for part in parts
    ]
    X, var = sparse.hstack(blocks, format="csr"), pd.concat([part.var for part in parts])
    return _of_genome(AnnData(X, obs=pd.DataFrame(index=cells), var=var), wanted)


def _of_genome(adata: AnnData, wanted: str | None) -> AnnData:
    if wanted is None or "genome" not in adata.var:
        return adata
    genomes = adata.var["genome"]
    if wanted not in set(genomes):
        raise Refusal(f"it has no genome {wanted!r}. {suggest(wanted, filter(None, genomes))}")
    return subset(adata, genes=genomes.isin([wanted, ""]).to_numpy())


def _read_group(group: h5py.Group, stays: bool) -> AnnData:
    def text(name: str) -> np.ndarray:
        return np.array([item.decode() for item in group[name][()].tolist()], dtype=object)

    if "features" in group:
        names = {"gene_ids": "id", "feature_types": "feature_type", "genome": "genome"}
        columns = {k: text(f"features/{v}") for k, v in names.items() if v in group["features"]}
        var = pd.DataFrame(columns, text("features/name"))
    else:
        var = pd.DataFrame({"gene_ids": text("genes")}, text("gene_names"))
    obs = pd.DataFrame(index=text("barcodes"))
    if group["shape"][()].tolist() != [len(var), len(obs)]:
        raise Refusal(
            f"its header claims a size of {group['shape'][()].tolist()}, but it names "
            f"{len(var):,} features and {len(obs):,} barcodes."
        )
    if stays:
        return AnnData(stream_group(group, (len(obs), len(var))), obs=obs, var=var)
    indices = group["indices"][()].astype(np.int32)
    X = sparse.csr_matrix(
        (narrow(group["data"][()]), indices, group["indptr"][()]), (len(obs), len(var))
    )
    check_sparse(X, "its matrix")
    return AnnData(X, obs=obs, var=var)


def _beside(matrix: Path, kind: str) -> pd.DataFrame | None:
    """The list of that kind that is named as the matrix is, or else the folder's only one."""

    def rest(name: str) -> str:
        return re.sub(rf"(?i)\.(mtx|tsv|txt).*|matrix|counts?|{_LISTS[kind]}|[-_.]", "", name)

    pattern = re.compile(rf"(?i)(?!\.).*({_LISTS[kind]}).*\.(tsv|txt)(\.gz)?")
    found = [path for path in sorted(matrix.parent.iterdir()) if pattern.fullmatch(path.name)]
    own = [path for path in found if rest(path.name) == rest(matrix.name)]
    if not own and len(found) > 1:
        raise Refusal(f"none of the lists of {kind} beside it is named as it is.")
    for path in own or found:
        with open_bytes(path) as stream:
            content = io.BytesIO(stream.read())
        table = pd.read_csv(content, sep="\t", header=None, dtype=object, na_filter=False)
        is_numbered = table.shape[1] > 1 and is_counting(table[0])
        return table.iloc[:, int(is_numbered) :]
    return None
