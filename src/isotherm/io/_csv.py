"""Tables for spreadsheets."""

import re
from pathlib import Path

import pandas as pd

_STARTS_A_FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?![+-]?\d*\.?\d+$)")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that would run as a formula gets an apostrophe."""
    columns = [
        values
        if pd.api.types.is_numeric_dtype(values)
        else values.astype("category").map(_as_text, na_action="ignore")
        for _, values in table.reset_index(drop=True).items()
    ]
    header = [_as_text(name) for name in table.columns]
    pd.concat(columns, axis=1).to_csv(path, index=False, header=header, float_format="%.6g")


def _as_text(value: object) -> str:
    return _STARTS_A_FORMULA.sub("'", str(value))
