"""The samples that a folder or an archive holds."""

import re
import shutil
import tarfile
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from isotherm.io._matching import sample_name
from isotherm.io._reading import Refusal, suffix

ARCHIVES = (".tar", ".tgz", ".zip")
_CELL_RANGER = re.compile(r"(?i)bc_matri.*\.h5$|\.mtx(\.gz)?$")
_RAW = re.compile(r"(?i)(^|[-_./])raw([-_.](feature|gene)_bc|/matrix\.mtx)")


def is_zarr(path: Path) -> bool:
    """Whether a folder is a zarr store."""
    return (path / "zarr.json").exists() or (path / ".zgroup").exists()


def is_archive(path: Path) -> bool:
    """Whether a file is a tarball or a zip file."""
    return path.is_file() and (suffix(path) in ARCHIVES or path.name.lower().endswith(".tar.xz"))


def find_samples(folder: Path, kinds: list[Collection[str]]) -> list[list[Path]]:
    """Each sample's file, or its files if it has one a genome.

    Cell Ranger's matrices come first, and then the uppermost files of the first of `kinds` of
    ending that the folder has.
    """
    files = list(_walk(folder))
    if matrices := [path for path in files if _CELL_RANGER.search(path.name)]:
        by_sample: dict[tuple[Path, str], list[Path]] = {}
        for path in matrices:
            by_sample.setdefault(_owner(path.absolute()), []).append(path)
        samples = [_best(paths) for paths in by_sample.values()]
        # A multiplexed run has one raw matrix for all of its samples.
        return [s for s in samples if s[0].parts[-3:-1] != ("multi", "count")] or samples
    for endings in kinds:
        if found := [path for path in files if path.is_dir() or suffix(path) in endings]:
            top = min(len(path.parts) for path in found)
            return [[path] for path in found if len(path.parts) == top]
    raise Refusal("it holds no Cell Ranger output, nor any other file of measurements.")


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
    elif folder.resolve() not in above and not (above and (folder / "result.h5ad").exists()):
        for path in sorted(folder.iterdir()):
            if not path.name.startswith((".", "__MACOSX", "~$")):
                yield from _walk(path, (*above, folder.resolve())) if path.is_dir() else [path]


def _owner(path: Path) -> tuple[Path, str]:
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
