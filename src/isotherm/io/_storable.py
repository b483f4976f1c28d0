"""Names under which columns and results can be saved."""

from itertools import count
from typing import Any

import pandas as pd

from isotherm.core import is_on_disk


def storable(table: pd.DataFrame) -> pd.DataFrame:
    """The table with column names that HDF5 accepts: unique text, with "|" for "/"."""
    from anndata.utils import make_index_unique  # slow to import, and images do without it

    names = table.columns.astype(str).str.replace("/", "|", regex=False)
    names = names.where(~names.isin(["", ".", "_index"]), "(" + names + ")")
    renamed = table.copy(deep=not is_mapped(table))
    renamed.columns = make_index_unique(pd.Index(names, dtype=object)).rename(None)
    return renamed


def is_mapped(table: Any) -> bool:
    """Whether this is a DataFrame whose values are in a temporary file."""
    is_table = isinstance(table, pd.DataFrame) and table.size > 0 and table.dtypes.nunique() == 1
    return is_table and is_on_disk(table.iloc[:, 0].to_numpy())


def spare_key(key: str, taken: Any) -> str:
    """The name to which a user's own entry moves when a result takes its key."""
    return next(name for n in count(1) if (name := key + "_input" * n) not in taken)
