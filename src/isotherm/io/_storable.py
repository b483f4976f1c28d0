"""Names under which columns and results can be saved."""

from itertools import count
from typing import Any

import pandas as pd
from anndata.utils import make_index_unique


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with column names that HDF5 accepts: unique text, with "|" for "/"."""
    names = table.columns.astype(str).str.replace("/", "|", regex=False)
    names = names.where(~names.isin(["", ".", "_index"]), "(" + names + ")")
    return table.set_axis(make_index_unique(pd.Index(names, dtype=object)).rename(None), axis=1)


def spare_key(key: str, taken: Any) -> str:
    """The name to which a user's own entry moves when a result takes its key."""
    return next(name for n in count(1) if (name := key + "_input" * n) not in taken)
