"""Files and folders that appear whole or not at all."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

_SCRATCH = ".isotherm-"


def check_output(folder: Path, overwrite: bool) -> None:
    """Refuse, before any work, a folder that holds files or cannot be written."""
    files = folder.iterdir() if folder.is_dir() and not overwrite else ()
    if any(not file.name.startswith(_SCRATCH) for file in files):  # a killed run leaves its scratch
        raise FileExistsError(
            f"{folder} already exists. Choose another folder, or pass --overwrite."
        )
    home = nearest_existing(folder)
    if not home.is_dir():
        raise NotADirectoryError(f"{home} already exists, and is not a folder.")
    if not os.access(home, os.W_OK):
        raise PermissionError(f"Cannot write to {home}.")


@contextmanager
def output_folder(folder: Path, overwrite: bool, owned: Collection[str] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move to `folder` once all are written.

    Earlier files named in `owned` go even if not replaced, so that two runs never mix.
    Other files stay.
    """
    check_output(folder, overwrite)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=nearest_existing(folder)) as scratch:
        staged = Path(scratch, "staged")
        staged.mkdir()
        yield staged
        check_output(folder, overwrite)  # another run may have finished meanwhile
        if folder.exists():
            _swap(staged, folder, Path(scratch, "earlier"), owned)
        else:
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)


@contextmanager
def output_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a scratch file that becomes `path` once it is written."""
    if path.exists() and (path.is_dir() or not overwrite):
        raise FileExistsError(
            f"{path} already exists. Choose another name, or pass overwrite=True."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


def _swap(staged: Path, folder: Path, earlier: Path, owned: Collection[str]) -> None:
    """Move the earlier files aside and then the new ones in. Any failure undoes the moves."""
    written = sorted(file.name for file in staged.iterdir())
    stale = [name for name in sorted({*owned, *written}) if (folder / name).is_file()]
    moves = [(folder / name, earlier / name) for name in stale]
    moves += [(staged / name, folder / name) for name in written]
    earlier.mkdir()
    n_begun = 0
    try:
        for source, target in moves:
            n_begun += 1
            source.replace(target)
    except BaseException:
        for source, target in reversed(moves[:n_begun]):
            if not source.exists():
                target.replace(source)
        raise


def nearest_existing(path: Path) -> Path:
    """The path, or else the closest folder above it that exists."""
    return next(place for place in (path, *path.absolute().parents) if place.exists())
