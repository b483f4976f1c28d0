"""Output folders that appear whole or not at all."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path


def check_output(folder: Path, overwrite: bool) -> None:
    """Refuse, before any work, a folder that holds files or cannot be written."""
    if folder.is_dir() and not overwrite and any(folder.iterdir()):
        raise FileExistsError(
            f"{folder} already exists. Choose another folder, or pass --overwrite."
        )
    home = _nearest_existing(folder)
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
    with tempfile.TemporaryDirectory(prefix=".isotherm-", dir=_nearest_existing(folder)) as scratch:
        staged = Path(scratch, "staged")
        staged.mkdir()
        yield staged
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(folder)
            return
        written = {file.name for file in staged.iterdir()}
        for name in written:
            (staged / name).replace(folder / name)
        for name in set(owned) - written:
            (folder / name).unlink(missing_ok=True)


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if place.exists())
