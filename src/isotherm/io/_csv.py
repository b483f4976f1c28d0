"""Tables for spreadsheets."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from isotherm.core import blocks, imap

_DIGITS = 6


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that would run as a formula gets an apostrophe."""

    def lines(rows: slice) -> str:
        fields = [_fields(values) for _, values in table.iloc[rows].items()]
        joined = compute.binary_join_element_wise(*fields, ",", null_handling="replace")
        return "\n".join([*joined.to_pylist(), ""])

    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(_fields(pd.Series(table.columns, dtype=object)).to_pylist()) + "\n")
        file.writelines(imap(lines, blocks(len(table), 2**15)))


def _fields(values: pd.Series) -> Any:
    """A column as text, which Arrow makes ten times faster than pandas."""
    if pd.api.types.is_float_dtype(values):
        return _rounded(values.to_numpy(np.float64, na_value=np.nan)).cast(pa.string())
    codes, levels = pd.factorize(values)
    text = pa.array(list(map(str, levels)), pa.string())
    if not pd.api.types.is_numeric_dtype(values):
        is_number = compute.match_substring_regex(text, r"^[+-]?\d*\.?\d+$")
        escaped = compute.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1")
        text = compute.if_else(is_number, text, escaped)
        quoted = compute.binary_join_element_wise(
            '"', compute.replace_substring(text, '"', '""'), '"', ""
        )
        text = compute.if_else(compute.match_substring_regex(text, r'[",\r\n]'), quoted, text)
    return text.take(pa.array(codes, mask=codes < 0))


def _rounded(numbers: np.ndarray) -> Any:
    """The doubles nearest to the numbers' first digits, whose shortest spellings are those."""
    is_plain = np.isfinite(numbers) & (np.abs(numbers) > 1e-300)
    powers = np.floor(np.log10(np.abs(np.where(is_plain, numbers, 1)))).astype(int) + 1 - _DIGITS
    digits = np.rint(np.where(is_plain, numbers, 0) / 10.0**powers).astype(int)
    spelled = compute.binary_join_element_wise(
        *(pa.array(x).cast(pa.string()) for x in (digits, powers)), "e"
    )
    return compute.if_else(
        is_plain, spelled.cast(pa.float64()), pa.array(numbers, from_pandas=True)
    )
