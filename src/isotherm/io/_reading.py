"""What every reader shares: hints, limits on size, notes, and errors that name the file."""

import math
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from isotherm.core import check_memory

if TYPE_CHECKING:  # it takes a second to import, and readers of images do without it
    from anndata import AnnData

NOTES = "read_notes"
MAX_AXIS = 10**8
WIDE = 100
"""A table with this many features is kept sparse."""

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_BYTES_PER_NAME = 100


@dataclass(frozen=True)
class Hints:
    """What the user said of the input; see `read`."""

    genes_in: str | None = None
    labels: Collection[str] = ()
    worksheet: str | None = None
    genome: str | None = None
    metadata: pd.DataFrame | None = None
    room: float = math.inf
    """Matrices of more bytes than this stay on disk, where the format allows."""
    sample_keys: Collection[str] = ()
    """What a sheet may call the samples. With these, the numbers 1, 2, 3 can be names."""


class Refusal(ValueError):
    """A fault that a reader understands. The message follows the file's name."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Whatever goes wrong inside becomes an error that names the file."""
    try:
        # Libraries remark on old layouts and repeated names, neither of which is a fault.
        with warnings.catch_warnings(action="ignore"):
            yield
    except (Refusal, MemoryError) as error:
        category = ValueError if isinstance(error, Refusal) else MemoryError
        raise category(f"{path}: {error}") from None
    except PermissionError, ImportError:
        raise
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx.") from None
    except Exception as error:
        raise ValueError(f"{path} is damaged, or is not {kind}: {error}") from error


def existing(path: Any) -> Path:
    """The path, if there is something there that may be read."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    if path.is_file():
        path.open("rb").close()
    return path


def suffix(path: Path) -> str:
    """The ending that tells the format, in lower case and apart from any compression."""
    name = Path(path.name.lower())
    return name.with_suffix("").suffix if name.suffix in COMPRESSION else name.suffix


def open_bytes(path: Path) -> pa.NativeFile:
    """The file's content, decompressed."""
    return pa.input_stream(str(path), compression=COMPRESSION.get(path.suffix.lower()))


def check_claim(shape: Collection[int], n_bytes: float = 0) -> None:
    """Refuse a size that a header claims, before anything is allocated for it."""
    if not all(0 <= size <= MAX_AXIS for size in shape):
        raise Refusal(
            f"its header claims a size of {' x '.join(f'{size:,}' for size in shape)}, and the "
            f"limit is {MAX_AXIS:,} cells or features."
        )
    needed = n_bytes + _BYTES_PER_NAME * sum(map(int, shape))
    check_memory(needed, "by its header, reading it", "It is damaged, or too large to load here.")


def compress(block: np.ndarray) -> sparse.csr_matrix:
    """A block as CSR, in single precision if that loses nothing."""
    by_columns = block.flags.f_contiguous and not block.flags.c_contiguous
    lines = block.T if by_columns else block
    flat = lines.ravel()
    places = np.flatnonzero(flat != 0)
    starts = places.searchsorted(np.arange(len(lines) + 1) * lines.shape[1])
    offsets = places - np.repeat(np.arange(len(lines)) * lines.shape[1], np.diff(starts))
    matrix = sparse.csr_matrix((narrow(flat[places]), offsets, starts), lines.shape)
    return matrix.T.tocsr() if by_columns else matrix


def narrow(values: np.ndarray) -> np.ndarray:
    """Floats, in single precision if that loses nothing."""
    single = values.astype(np.float32, copy=False)
    if values.dtype.kind in "iub":
        is_exact = int(values.min(initial=0)) >= -(2**24) and int(values.max(initial=0)) <= 2**24
    else:
        is_exact = single is values or bool(((single == values) | np.isnan(single)).all())
    return single if is_exact else values.astype(np.float64, copy=False)


def note(adata: AnnData, *sentences: str) -> None:
    """Record what a reader decided, which the command prints."""
    if sentences:
        notes = dict.fromkeys([*adata.uns.get(NOTES, ()), *sentences])
        adata.uns[NOTES] = np.array(list(notes), dtype=object)


def make_names_unique(adata: AnnData) -> None:
    """Give repeated names the suffixes "-1", "-2" and so on, and count them."""
    for kind, axis in (("cell", "obs"), ("gene", "var")):
        table = getattr(adata, axis)
        if not table.index.is_unique:
            n_repeats = int(table.index.duplicated().sum())
            getattr(adata, f"{axis}_names_make_unique")()
            adata.uns.setdefault("renamed_repeats", {})[kind] = n_repeats
            if table.index.name in table:  # a column that no longer equals it could not be written
                getattr(adata, axis).index.name = None
