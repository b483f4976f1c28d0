"""Arrays in unnamed temporary files, which vanish with the process however that ends."""

import errno
import mmap
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

_folder: ContextVar[Path | None] = ContextVar("scratch", default=None)


@contextmanager
def scratch_in(folder: Path | None) -> Iterator[None]:
    """Put the temporary files of the work inside in this folder, and not the system's."""
    outer = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(outer)


def check_scratch(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse work whose temporary file cannot fit, before it starts."""
    folder = _folder.get() or tempfile.gettempdir()
    if n_bytes > (free := shutil.disk_usage(folder).free):
        message = (
            f"{what} needs {n_bytes / 1e9:,.1f} GB, but {folder} has {free / 1e9:,.1f} GB free."
        )
        raise OSError(errno.ENOSPC, f"{message} {way_out} TMPDIR names another folder.")


class Scratch:
    """A file to which threads add arrays."""

    def __init__(self) -> None:
        self._folder = _folder.get() or tempfile.gettempdir()
        self._file, self._lock = tempfile.TemporaryFile(dir=self._folder), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)

    def put(self, array: np.ndarray) -> Shelved:
        """Add an array, whose rows can then be read back."""
        array = np.ascontiguousarray(array)
        with self._lock:
            offset = self._file.seek(0, 2)
            try:
                self._file.write(array.reshape(-1).view(np.uint8).data)
                self._file.flush()
            except OSError as error:
                message = f"{error.strerror}: {self._folder} cannot hold the temporary files."
                raise OSError(error.errno, f"{message} TMPDIR names another folder.") from None
        return Shelved(self, offset, array.shape, array.dtype)

    def read(self, offset: int, out: np.ndarray) -> np.ndarray:
        """Fill an array from a place in the file."""
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(out.reshape(-1).view(np.uint8).data)
        return out

    def mapped(self) -> mmap.mmap:
        """The whole file, which stays for as long as this does."""
        return _Mapping(self._file.fileno(), 0)


@dataclass(frozen=True, eq=False)
class Shelved:
    """An array in a `Scratch`."""

    scratch: Scratch
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> np.ndarray:
        out = np.empty((rows.stop - rows.start, *self.shape[1:]), self.dtype)
        return self.scratch.read(self.offset + rows.start * out[:1].nbytes, out)


class _Mapping(mmap.mmap):
    """Shared with its file, so that pages can be dropped without loss."""


def columns_on_disk(panels: Iterable[np.ndarray], n_rows: int, dtype: Any) -> np.ndarray:
    """Panels of columns side by side, as an array that is mapped from a temporary file."""
    scratch = Scratch()
    for panel in panels:
        scratch.put(np.asarray(panel.T, dtype, order="C"))
    return np.frombuffer(scratch.mapped(), dtype).reshape(-1, n_rows).T


def is_on_disk(array: Any) -> bool:
    """Whether this is part of a result of `columns_on_disk`."""
    return isinstance(_owner(array), _Mapping)


def columns_of(array: np.ndarray) -> Iterator[np.ndarray]:
    """Yield each column. Those of `columns_on_disk` leave memory again once they are used."""
    for column in array.T:
        yield column
        if is_on_disk(array) and hasattr(mmap, "MADV_DONTNEED"):
            _owner(array).madvise(mmap.MADV_DONTNEED)


def _owner(array: Any) -> Any:
    while isinstance(array, np.ndarray):
        array = array.base
    return array.obj if isinstance(array, memoryview) else array
