"""Tables of labels, such as a sample sheet."""

import re
from functools import partial
from os import PathLike

import pandas as pd
import pyarrow as pa

from isotherm.io import _excel
from isotherm.io import _vocabulary as words
from isotherm.io._reading import Refusal, existing, open_bytes, reading, suffix
from isotherm.io._storable import storable
from isotherm.io._text import GROUPED, NUMBER, Layout, Opener, clean, decimal_mark, is_comment


def read_labels(path: str | PathLike[str]) -> pd.DataFrame:
    """Read a sample sheet or other metadata from text, Parquet or a workbook's first table.

    Text is read as it is spelled, so that the sample "01" keeps its name. Decimal commas become
    points. A first column without a header is called "name".
    """
    path = existing(path)
    with reading(path, "a table"):
        if suffix(path) == ".parquet":
            table = pd.read_parquet(path)
            return storable_names(table.reset_index(drop=isinstance(table.index, pd.RangeIndex)))
        if suffix(path) not in _excel.SUFFIXES:
            return _read_delimited(partial(open_bytes, path))
        for _, source in _excel.worksheets(path):
            return _read_delimited(source)
        raise Refusal("it holds no table.")


def _read_delimited(source: Opener) -> pd.DataFrame:
    layout = Layout.of(source, may_be_list=True)
    header = layout.rows[0]
    if len(layout.rows) == 1:
        raise Refusal("it has a header, but no rows.")
    batches = layout.batches(source, 1, [pa.string()] * len(header))
    table = pa.Table.from_batches(batches).to_pandas().apply(clean).dropna(how="all")
    table = table[~table.iloc[:, 0].fillna("").map(is_comment).astype(bool)]
    for name, values in table.items():
        distinct = values.dropna().unique()
        # Beside decimal commas, 1.200 may be thousands. Left as text, it cannot pass for 1.2.
        is_plain = all(
            NUMBER.fullmatch(own) and not ("." in own and GROUPED.fullmatch(own))
            for own in distinct
        )
        if is_plain and decimal_mark(distinct, layout.separator) == ",":
            table[name] = values.map(lambda text: text.replace(",", "."), na_action="ignore")
    table.columns = [header[0] or "name", *header[1:]]
    is_used = (table.columns != "") | table.notna().any().to_numpy()
    return storable_names(table.loc[:, is_used].reset_index(drop=True))


def storable_names(table: pd.DataFrame) -> pd.DataFrame:
    """The table with a unique name for each column, under which it can be saved."""
    return storable(table.rename(columns=lambda name: str(name) or "label"))


def typed(values: pd.Series, decimal: str = ".") -> pd.Series:
    """Text as numbers if all of it is, and else as categories, a usual control's name first."""
    if not (pd.api.types.is_object_dtype(values) or pd.api.types.is_string_dtype(values)):
        is_date = pd.api.types.is_datetime64_any_dtype(values)
        return values.astype(str).astype("category") if is_date else values
    if isinstance(values.dtype, pd.CategoricalDtype):
        return values
    values = values.astype(object).map(str, na_action="ignore")
    distinct = values.dropna().unique().tolist()
    is_code = re.compile(r"0\d|\d{16}$|\d+E\d+$").match  # such as 007, or the clone 4E10
    if all(NUMBER.fullmatch(text) and not is_code(text) for text in distinct):
        text = values.map(lambda text: text.replace(decimal, "."), na_action="ignore")
        numbers = pd.to_numeric(text, errors="coerce")
        if numbers.nunique() == len(distinct) or not any(text.endswith("0") for text in distinct):
            return numbers if numbers.count() == values.count() else values.astype("category")
    levels = sorted(distinct, key=lambda level: (not words.CONTROL.fullmatch(level), level))
    return values.astype(pd.CategoricalDtype(pd.Index(levels, dtype=object)))


def check_plain_numbers(values: pd.Series) -> None:
    """Refuse numbers that stayed text for their thousands separators, in a column that is used."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        levels = list(map(str, values.cat.categories))
        grouped = [
            text
            for text in levels
            if GROUPED.fullmatch(text) and ("," in text or not NUMBER.fullmatch(text))
        ]
        if grouped and all(NUMBER.fullmatch(text) or GROUPED.fullmatch(text) for text in levels):
            raise ValueError(
                f"{grouped[0]!r} in the column {values.name!r} could be thousands. Write the "
                "numbers without thousands separators, and with a decimal point."
            )
