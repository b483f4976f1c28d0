"""Names that people spell in more than one way."""

import re
import unicodedata
from difflib import get_close_matches
from pathlib import PurePath
from typing import Any

import pandas as pd

_ENDINGS = (
    r"(\.(h5ad|h5|hdf5|zarr|loom|mtx|csv|tsv|txt|tab|xls[xmb]?|ods|parquet|npy|fcs|tar|tgz|zip"
    r"|gz|bz2|xz|zst))+$"
)
_PIPELINE_WORDS = (
    r"((^|[-_.])(sample_)?((filtered|raw)[-_.]?)?((feature|gene)_bc_)?matri(x|ces)(_h5|_mex)?"
    r"|^(outs|count|multi|per_sample_outs|filtered|raw|solo\.out|gene|genefull))$"
)
_LISTED = 5
_COMPARED = 20_000  # names


def sample_name(path: Any) -> str:
    """A sample's name: the last part of its path that no pipeline gave it."""
    parts = PurePath(str(path).replace("\\", "/")).parts
    for place in reversed(range(len(parts))):
        is_genome = place and "gene_bc_matrices" in parts[place - 1] and "." not in parts[place]
        stem = re.sub(_ENDINGS, "", parts[place], flags=re.IGNORECASE)
        if not is_genome and (name := re.sub(_PIPELINE_WORDS, "", stem, flags=re.IGNORECASE)):
            return name
    return str(path)


def match_key(names: Any) -> pd.Index:
    """Names apart from letter case, punctuation, and the "-1" that may end a barcode."""
    text = pd.Index(names, dtype=object).astype(str).str.strip().str.lower()
    text = text.str.replace(r"[-_.:#/ ]", "_", regex=True)
    return pd.Index(text.str.replace(r"([acgt]{8})_1(_|$)", r"\1\2", regex=True), dtype=object)


def with_nearest(names: Any, known: Any) -> str:
    """A few names for a message, each with the nearest spelling among the known ones."""
    known = pd.Index(known, dtype=object).dropna().astype(str)[:_COMPARED]
    by_case = dict(zip(known.str.lower(), known, strict=True))

    def describe(name: str) -> str:
        close = get_close_matches(name.lower(), by_case, 1, 0.5)
        return f"{name!r} (nearest: {by_case[close[0]]!r})" if close else repr(name)

    limit = _LISTED if len(names) > 4 * _LISTED else len(names)
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(describe(str(name)) for name in names[:limit]) + more


def is_counting(names: pd.Series | pd.Index) -> bool:
    """Whether these are the row numbers that R and pandas write, and no names."""
    first = str(names.array[0]) if len(names) else ""
    return first in ("0", "1") and list(map(str, names)) == [
        str(i + int(first)) for i in range(len(names))
    ]


def folded(name: Any) -> str:
    """Text apart from letter case, full-width forms and a closing full stop."""
    return unicodedata.normalize("NFKC", str(name)).strip().lower().removesuffix(".")


def name_key(name: Any) -> str:
    """A name apart from case, and from what a spreadsheet does to numbers."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", folded(name))
