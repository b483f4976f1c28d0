"""Files of measurements, in any of the formats that users have."""

import math
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import h5py
import pandas as pd
from anndata import AnnData

from isotherm.core import (
    Scratch,
    as_bytes,
    check_choice,
    current_client,
    examples,
    progress,
    suggest,
    working,
)
from isotherm.io import _arrays, _excel, _fcs, _folders, _tables, _tenx
from isotherm.io._combine import combine
from isotherm.io._join import join_cells, join_samples
from isotherm.io._labels import check_plain_numbers, read_labels, storable_names
from isotherm.io._matching import sample_name
from isotherm.io._reading import (
    COMPRESSION,
    Hints,
    existing,
    make_names_unique,
    note,
    reading,
    suffix,
)
from isotherm.io._streams import bytes_in_memory, spill

Place = str | PathLike[str]

_TEXT = (".csv", ".tsv", ".txt", ".tab")
_READERS: dict[str, tuple[Callable[[Path, Hints], AnnData], str]] = {
    ".h5ad": (_arrays.read_hdf5, "an .h5ad file"),
    ".h5": (_arrays.read_hdf5, "a Cell Ranger file"),
    ".loom": (_arrays.read_hdf5, "a loom file"),
    ".zarr": (_arrays.read_zarr, "an AnnData in zarr"),
    ".fcs": (_fcs.read_fcs, "an FCS file"),
    ".mtx": (_tenx.read_mtx, "a Matrix Market file"),
    ".npy": (_arrays.read_npy, "a NumPy array"),
    ".parquet": (_tables.read_parquet, "a Parquet file"),
    **dict.fromkeys(_TEXT, (_tables.read_text, "a table")),
    **dict.fromkeys(_excel.SUFFIXES, (_tables.read_excel, "a workbook")),
}
_TABLES = (*_TEXT, *_excel.SUFFIXES)


def read(
    path: Place | Sequence[Place],
    *,
    samples: Place | pd.DataFrame | None = None,
    metadata: Place | pd.DataFrame | None = None,
    only_listed: bool = False,
    genes_in: Literal["rows", "columns"] | None = None,
    labels: Collection[str] = (),
    worksheet: str | None = None,
    genome: str | None = None,
    backed: bool | str | float = False,
    verbose: bool | int | None = None,
) -> AnnData:
    r"""Read measurements, with cells in rows.

    Repeated cell and gene names get the suffixes "-1", "-2" and so on, and are counted in
    `uns["renamed_repeats"]`. What else was decided along the way is in `uns["read_notes"]`.

    Parameters
    ----------
    path
        h5ad, zarr, Cell Ranger's folders or .h5, loom, Matrix Market, CSV or TSV (also
        compressed), Excel, Parquet, .npy or FCS; a folder or archive of them; or a list of any of
        these. Several samples are stacked on their shared features, and named in `obs["sample"]`.
    samples, metadata
        A table with one row a sample, or one row a cell, to be joined to `obs` by name.
    only_listed
        Leave out the samples or cells that those tables lack, which is otherwise an error.
    genes_in
        Whether the genes of a table are its "rows" or "columns", where nothing in it shows that.
    labels
        Columns of a table that hold labels, although they look like numbers.
    worksheet
        The one to read, of a workbook with several tables.
    genome
        The one to keep, of a Cell Ranger file with several.
    backed
        Keep matrices out of memory: always, or beyond a size such as "1GB". They are then streams,
        which isotherm's functions read in blocks and `isotherm.io.write_h5ad` writes.
    verbose
        Progress; None for only on a terminal.

    Examples
    --------
    >>> table = Path(tempfile.mkdtemp(), "counts.csv")
    >>> _ = table.write_text("AAACCTGAGT;CCGTTAGCAA\nCD3E;2,5;0\nLYZ;0;7\n")
    >>> read(table).to_df()
                CD3E  LYZ
    AAACCTGAGT   2.5  0.0
    CCGTTAGCAA   0.0  7.0
    """
    check_choice("genes_in", genes_in, [None, "rows", "columns"])
    paths = [existing(item) for item in ([path] if isinstance(path, str | PathLike) else path)]
    if not paths:
        raise ValueError("Give at least one file or folder to read.")
    labels = [labels] if isinstance(labels, str) else labels
    sheet, cells = _as_table(samples), _as_table(metadata)
    room = (0 if backed else math.inf) if isinstance(backed, bool) else as_bytes("backed", backed)
    hints = Hints(genes_in, labels, worksheet, genome, cells, room)
    tables = {Path(x).resolve() for x in (samples, metadata) if isinstance(x, str | PathLike)}
    # A pattern such as data/* also catches the sample sheet, and the lists beside each matrix.
    paths = [x for x in paths if x.resolve() not in tables and not _folders.is_list(x)] or paths
    with working(verbose=verbose), ExitStack() as scratch:
        unread: list[str] = []
        found = [x for place in paths for x in _samples(place, place, scratch, tables, unread)]
        names = _names([shown for shown, _ in found])
        inputs = list(_read_samples(found, hints))
        adata = inputs[0] if len(inputs) == 1 else combine(dict(zip(names, inputs, strict=True)))
    if unread:
        note(adata, f"Tables beside the samples that were not read: {examples(unread)}.")
    if cells is not None:
        adata = join_cells(adata, cells, only_listed)
    if sheet is not None:
        adata = join_samples(adata, sheet, names[0], labels, only_listed)
    for name in labels:
        if name not in adata.obs and name not in adata.var:
            raise KeyError(f"There is no {name!r} in obs. {suggest(name, adata.obs.columns)}")
        if name in adata.obs:
            check_plain_numbers(adata.obs[name])
    return adata


def read_named(path: Path, sample_keys: Collection[str]) -> AnnData:
    """Measurements the way round that they were saved, with samples that numbers may name."""
    if suffix(existing(path)) not in (*_TABLES, ".parquet"):
        return read(path, genes_in="columns")
    return _read_sample(path, [path], Hints("columns", sample_keys=sample_keys))


def _as_table(table: Any) -> pd.DataFrame | None:
    if isinstance(table, pd.DataFrame):
        is_named = not table.index.equals(pd.RangeIndex(len(table)))
        return storable_names(table.reset_index(drop=not is_named, allow_duplicates=True))
    return None if table is None else read_labels(table)


def _samples(
    path: Path, shown: Path, scratch: ExitStack, skipped: set[Path], unread: list[str]
) -> Iterator[tuple[Path, list[Path]]]:
    """Each sample's path as the user knows it, even inside an archive, and its real files."""
    if _folders.is_archive(path):
        temporary = scratch.enter_context(tempfile.TemporaryDirectory(prefix="isotherm-"))
        archive, path = path, Path(temporary, sample_name(shown.absolute()))
        with reading(shown, "an archive"):
            if sum(suffix(parent) in _folders.ARCHIVES for parent in shown.parents) > 2:
                raise ValueError("archives are nested too deeply")
            _folders.unpack(archive, path)
    if not path.is_dir() or _folders.is_zarr(path):
        yield shown, [path]
        return
    with reading(shown, "a folder of samples"):
        found, spare = _folders.find_samples(path, _READERS.keys() - _TABLES, _TABLES, skipped)
    unread += [table.name for table in spare]
    for files in found:
        inner = shown / files[0].relative_to(path)
        if _folders.is_archive(files[0]):
            yield from _samples(files[0], inner, scratch, skipped, unread)
        else:
            yield inner, files


def _names(paths: list[Path]) -> list[str]:
    """Each sample's name; or, if those repeat, that of the folder around it, or both."""
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]  # links keep their names
    names = list(map(sample_name, whole))
    folders = [sample_name(_folders.owner(path)[0]) for path in whole]
    for option in (names, folders, list(map("{}_{}".format, folders, names, strict=True))):
        if len(set(option)) == len(option):
            return option
    name = max(names, key=names.count)
    twins = [str(path) for path, other in zip(paths, names, strict=True) if other == name]
    raise ValueError(f"{twins[0]} and {twins[1]} would both be the sample {name!r}. Rename one.")


def _read_samples(found: list[tuple[Path, list[Path]]], hints: Hints) -> Iterator[AnnData]:
    """Once the room is used up, matrices that cannot stay in their files go to a temporary one."""
    room, scratch = hints.room, cache(Scratch)
    for shown, files in progress(found, "Reading"):
        # What an archive held is gone by the time that a stream would be read.
        adata = _read_sample(
            shown, files, replace(hints, room=room if shown.exists() else math.inf)
        )
        if hints.room == 0 and current_client() and not getattr(adata.X, "client", None):
            raise ValueError(
                f"A cluster's workers cannot read {shown} for themselves. They take h5ad or zarr "
                "from anndata 0.8 or later, and Cell Ranger's .h5."
            )
        if room < math.inf and (size := bytes_in_memory(adata)) > room:
            adata = spill(adata, scratch())
        elif room < math.inf:
            room -= size
        yield adata


def _read_sample(shown: Path, files: list[Path], hints: Hints) -> AnnData:
    ending = ".zarr" if files[0].is_dir() else suffix(files[0])
    if ending not in (".h5ad", ".h5", ".loom", ".zarr") and h5py.is_hdf5(files[0]):
        ending = ".h5ad"
    if ending not in _READERS:
        advice = " Export it from R as h5ad or loom." * (ending in (".rds", ".rda", ".rdata"))
        raise ValueError(f"{shown} is none of the known formats: {', '.join(_READERS)}.{advice}")
    if ending not in (*_TEXT, ".mtx", ".zarr") and files[0].suffix.lower() in COMPRESSION:
        raise ValueError(f"{shown} is compressed, which only text may be. Decompress it first.")
    reader, kind = _READERS[ending]
    with reading(shown, kind):
        parts = {file.parent.name: reader(file, hints) for file in files}
        adata = _tenx.side_by_side(parts, hints.genome) if len(files) > 1 else parts.popitem()[1]
        make_names_unique(adata)
    return adata
