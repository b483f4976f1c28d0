"""The samples that a folder or an archive holds."""

import re
import shutil
import tarfile
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from isotherm._settings import RESULT_FILES
from isotherm.io._matching import sample_name
from isotherm.io._reading import Refusal, suffix

ARCHIVES = (".tar", ".tgz", ".zip")
_CELL_RANGER = re.compile(r"(?i)bc_matri.*\.h5$|\.mtx(\.gz)?$")
_LIST = re.compile(r"(?i)(barcodes|cells|features|genes).*\.(tsv|txt)(\.gz)?$")
_RAW = re.compile(r"(?i)(^|[-_./])raw([-_.](feature|gene)_bc|/matrix\.mtx)")


def is_zarr(path: Path) -> bool:
    """Whether a folder is a zarr store."""
    return (path / "zarr.json").exists() or (path / ".zgroup").exists()


def is_archive(path: Path) -> bool:
    """Whether a file is a tarball or a zip file."""
    return path.is_file() and (suffix(path) in ARCHIVES or path.name.lower().endswith(".tar.xz"))


def find_samples(
    folder: Path, endings: Collection[str], tables: Collection[str], skipped: Collection[Path]
) -> tuple[list[list[Path]], list[Path]]:
    """Each sample's file, or its files if it has one a genome; and the tables that were left.

    Files with the endings of `tables` count only if there is no other data, beside which they are
    likely sample sheets.
    """
    files = [path for path in _walk(folder) if path.resolve() not in skipped]
    by_sample: dict[tuple[Path, str], list[Path]] = {}
    for path in filter(_is_gene_matrix, files):
        by_sample.setdefault(owner(path.absolute()), []).append(path)
    runs = {home / name for home, name in by_sample}
    # A multiplexed run pools its samples in one more matrix.
    pooled = {parent for run in runs if "per_sample_outs" in run.parts for parent in run.parents}
    samples = [
        _best(paths) for (home, name), paths in by_sample.items() if home / name not in pooled
    ]
    rest = [x for x in files if runs.isdisjoint(x.absolute().parents) and not is_tenx_part(x)]
    samples += [[x] for x in rest if x.is_dir() or is_archive(x) or suffix(x) in endings]
    spare = [path for path in rest if suffix(path) in tables]
    if not (samples or spare):
        raise Refusal("it holds no Cell Ranger output, nor any other file of measurements.")
    return (samples, spare) if samples else ([[path] for path in spare], [])


def is_tenx_part(path: Path) -> bool:
    """Whether a file is a matrix as Cell Ranger writes them, or one of its lists of names."""
    return bool(_CELL_RANGER.search(path.name)) or is_list(path)


def is_list(path: Path) -> bool:
    """Whether a file lists the barcodes or features of a Matrix Market file beside it."""
    return bool(_LIST.search(path.name)) and any(path.parent.glob("*.mtx*"))


def _is_gene_matrix(path: Path) -> bool:
    """Within a pipeline's output, probes, splice junctions and cleaned copies are no samples."""
    if not _CELL_RANGER.search(path.name):
        return False
    is_standard = re.match(r"(sample_)?(filtered|raw)_(feature|gene)_bc|matrix\.mtx", path.name)
    inner = re.split(r"(?i)/(?:outs|[^/]*solo\.out)/", path.absolute().as_posix())[1:]
    return not inner or (bool(is_standard) and not re.match(r"SJ/|Velocyto/", inner[-1]))


def unpack(archive: Path, folder: Path) -> None:
    """Copy out an archive's plain files. Links are left out, and nothing lands elsewhere."""
    folder.mkdir()
    for name, size, source in _members(archive):
        place = PureWindowsPath(name)  # which knows the slashes and drives of every system
        if place.anchor or ".." in place.parts or any(part[1:2] == ":" for part in place.parts):
            raise Refusal(f"its member {name!r} would lie outside the archive's folder.")
        if size > (free := shutil.disk_usage(folder).free):
            raise Refusal(
                f"its member {name!r} claims {size / 1e9:,.1f} GB, but {free / 1e9:,.1f} GB is "
                "free for temporary files."
            )
        target = folder.joinpath(*place.parts)
        target.parent.mkdir(parents=True, exist_ok=True)
        with source, target.open("wb") as copy:
            shutil.copyfileobj(source, copy, 2**20)


def _members(archive: Path) -> Iterator[tuple[str, int, Any]]:
    """The name, size and content of each plain file."""
    if suffix(archive) == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            files = (item for item in zipped.infolist() if not item.is_dir())
            yield from ((item.filename, item.file_size, zipped.open(item)) for item in files)
    else:
        with tarfile.open(archive) as tar:
            yield from ((x.name, x.size, tar.extractfile(x)) for x in tar if x.isreg())


def _walk(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Files and zarr stores, without the hidden ones that macOS adds, or earlier results."""
    if is_zarr(folder):
        yield folder
    elif folder.resolve() not in above:
        results = RESULT_FILES if all((folder / x).exists() for x in RESULT_FILES[:2]) else ()
        for path in sorted(folder.iterdir()):
            if not path.name.startswith((".", "__MACOSX", "~$")) and path.name not in results:
                yield from _walk(path, (*above, folder.resolve())) if path.is_dir() else [path]


def owner(path: Path) -> tuple[Path, str]:
    """The folder in which a matrix's sample is named, and that name."""
    name = sample_name(path)
    home = next((part for part in (path, *path.parents) if part.name.startswith(name)), path)
    return home.parent, name


def _best(paths: list[Path]) -> list[Path]:
    """Of one sample's matrices: filtered rather than raw, and HDF5, which is faster to read."""

    def rank(path: Path) -> tuple[bool, bool]:
        return bool(_RAW.search("/".join(path.parts[-3:]))), suffix(path) != ".h5"

    best = [path for path in paths if rank(path) == min(map(rank, paths))]
    is_by_genome = all("gene_bc_matrices" in path.parent.parent.name for path in best)
    return best if is_by_genome else best[:1]
