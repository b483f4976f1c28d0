"""Tables of numbers with names and labels among them: text, Excel and Parquet."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from itertools import compress as select
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from scipy import sparse

from isotherm.core import examples
from isotherm.io import _vocabulary as words
from isotherm.io._excel import worksheets
from isotherm.io._labels import storable_names, typed
from isotherm.io._matching import is_counting, name_key
from isotherm.io._orientation import oriented, unnamed
from isotherm.io._reading import Hints, Refusal, check_claim, compress, note, open_bytes
from isotherm.io._text import (
    GROUPED,
    MISSING,
    NUMBER,
    Layout,
    Opener,
    Row,
    clean,
    decimal_mark,
    is_comment,
)

_BLOCK_ENTRIES = 2**23


def read_text(path: Path, hints: Hints) -> AnnData:
    """A CSV, TSV or other delimited file."""
    return _read_delimited(partial(open_bytes, path), hints)


def read_excel(path: Path, hints: Hints) -> AnnData:
    """The one table of a workbook."""
    sheets = dict(worksheets(path, hints.worksheet))
    if len(sheets) != 1:
        several = (
            f"it has tables on the worksheets {examples(sheets)}. Choose one with --worksheet."
        )
        raise Refusal(several if sheets else "it holds no table.")
    return _read_delimited(sheets.popitem()[1], hints)


def read_parquet(path: Path, hints: Hints) -> AnnData:
    """A Parquet file. The index of a pandas DataFrame gives the names of its rows."""
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        schema = file.schema_arrow
        check_claim((file.metadata.num_rows, len(schema)))
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        is_label = np.array([not _is_number(field.type) or field.name in index for field in schema])
        is_label |= [_is_label_name(name, hints) for name in schema.names]
        batches = file.iter_batches(max(256, _BLOCK_ENTRIES // len(schema)))
        X, labels = _gather(batches, is_label)
    header = [re.sub(r"^__index_level_\d+__$", "", name) for name in schema.names]
    labels = labels[sorted(labels, key=lambda j: schema.names[j] not in index)]
    return _assemble(X, labels, header, unnamed(X.shape[1]), hints)


def _read_delimited(source: Opener, hints: Hints) -> AnnData:
    layout = Layout.of(source)
    rows, width = layout.rows, len(layout.rows[0])
    wordy = {field for field in set(chain.from_iterable(rows)) if not NUMBER.fullmatch(field)}
    wordy -= MISSING | (grouped := set(filter(GROUPED.fullmatch, wordy)))
    text = np.array([[field in wordy for field in row] for row in rows])
    filled = np.array([[field not in MISSING for field in row] for row in rows])
    # Judged on the later rows, since the first may be a header and labels of the columns.
    later = slice(max(len(rows) // 2, len(rows) > 1), None)
    is_label = 2 * text[later].sum(axis=0) > filled[later].sum(axis=0)
    header, first = _header(rows, text[:, ~is_label], is_label, hints)
    if first == len(rows):
        raise Refusal("it has a header, but no rows of numbers.")
    if header is not None:
        is_label |= [_is_label_name(name, hints, j) for j, name in enumerate(header)]
        is_label |= text[first:].any(axis=0) & (text | ~filled)[first:].all(axis=0)
        is_label[0] |= len(rows) > first + 5 and is_counting(pd.Index(r[0] for r in rows[first:]))
    else:
        is_label |= ~filled.any(axis=0)
    numbers = set(chain.from_iterable(select(row, ~is_label) for row in rows[first:]))
    if (decimal := decimal_mark(numbers, layout.separator)) is None or numbers & grouped:
        example = min(numbers & grouped or filter(GROUPED.fullmatch, numbers))
        raise Refusal(
            f"{example!r} could be thousands. Save the numbers without thousands separators or, if "
            "these are decimals, with another number of them."
        )
    types = [pa.string() if label else pa.float64() for label in is_label]
    try:
        X, labels = _gather(layout.batches(source, first, types, decimal), is_label)
    except pa.ArrowInvalid as error:
        if not (found := re.search(r"(?s)column #(\d+).*invalid value '(.*)'", str(error))):
            raise
        column = repr(header[int(found[1])]) if header else f"number {int(found[1]) + 1}"
        raise Refusal(
            f"{found[2]!r} is among the numbers of the column {column}, whose decimal mark is "
            f"{decimal!r}. Correct it or, if the column holds labels, name it with --labels."
        ) from None
    labels = pd.DataFrame({j: clean(values) for j, values in labels.items()}, labels.index)
    above = {
        next(filter(None, row), ""): typed(clean(pd.Series(row)[~is_label]), decimal).array
        for row in rows[1:first]
    }
    columns = pd.DataFrame(above) if above else unnamed(width - int(is_label.sum()))
    return _assemble(X, labels, header, storable_names(columns), hints, decimal)


def _header(
    rows: list[Row], text: np.ndarray, is_label: np.ndarray, hints: Hints
) -> tuple[Row | None, int]:
    """The names of the columns, if there are any, and the first row below their labels."""
    if not text.size:
        return rows[0], 1
    if text[0].any():
        wordy = np.flatnonzero(text.mean(axis=1) > 0.5)
        return rows[0], 1 + max(wordy[wordy <= len(rows) // 2], default=0)
    # Columns may be named by numbers, as pandas and Entrez name them.
    is_keyed = words.CORNER.fullmatch(rows[0][0]) and any(row[0] for row in rows[1:])
    names = pd.Index(select(rows[0], ~is_label))
    is_listed = (
        names.is_unique
        and names.map(name_key).isin(hints.sample_keys).mean() > 0.5
        and not any(name_key(label) in hints.sample_keys for label in select(rows[0], is_label))
    )
    return (rows[0], 1) if is_counting(names) or is_keyed or is_listed else (None, 0)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _is_label_name(name: str, hints: Hints, position: int = 1) -> bool:
    """Whether a column holds labels, even if they are numbers."""
    if name in hints.labels or not name:
        return True
    # Short words, such as "X" and "Id", could be genes anywhere but in the corner.
    keys = [words.CORNER] if position == 0 else [words.KEY] * (len(name) > 3)
    return any(x.fullmatch(name) for x in (*keys, words.TOTAL, words.OF_CELLS, words.OF_GENES))


def _gather(
    batches: Iterable[pa.RecordBatch], is_label: np.ndarray
) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """The numbers, never dense beyond one block, and the labels by the position of their column."""
    label_columns = np.flatnonzero(is_label).tolist()
    parts = list(_blocks(batches, np.flatnonzero(~is_label).tolist(), label_columns))
    if not parts:
        raise Refusal("it has no rows.")
    blocks, tables = zip(*parts, strict=True)
    return sparse.vstack(blocks, format="csr"), pd.concat(tables, ignore_index=True)


def _blocks(
    batches: Iterable[pa.RecordBatch], number_columns: list[int], label_columns: list[int]
) -> Iterator[tuple[sparse.csr_matrix, pd.DataFrame]]:
    for batch in filter(len, batches):
        labels = {j: batch.column(j).to_pandas() for j in label_columns}
        table = pd.DataFrame(labels, pd.RangeIndex(len(batch)))
        if not number_columns:
            yield sparse.csr_matrix((len(batch), 0), dtype=np.float32), table
            continue
        numbers = batch.select(number_columns)
        if len(set(numbers.schema.types)) > 1 or pa.types.is_decimal(numbers.schema.types[0]):
            numbers = numbers.cast(pa.schema((name, pa.float64()) for name in numbers.schema.names))
        yield compress(numbers.to_tensor(null_to_nan=True, row_major=False).to_numpy()), table


def _assemble(
    X: sparse.csr_matrix,
    labels: pd.DataFrame,
    header: Row | None,
    columns: pd.DataFrame,
    hints: Hints,
    decimal: str = ".",
) -> AnnData:
    is_spare, notes = _spare_rows(X, labels)
    if is_spare.any():
        X, labels = X[~is_spare], labels[~is_spare].reset_index(drop=True)
    if header is not None:
        names = pd.Index(np.delete(np.array(header, dtype=object), labels.columns.tolist()))
        columns.index = names if hints.sample_keys else _unless_counting(names)
    titles: dict[Any, str] = {j: header[j] if header else "" for j in labels}
    labels = labels[[j for j in labels if titles[j] or labels[j].notna().any()]]
    key = _key_column(labels[[j for j in labels if titles[j] not in hints.labels]], titles)
    if key is None and hints.sample_keys:
        key = next((j for j in labels.columns.tolist() if is_counting(labels[j])), None)
    rows = unnamed(X.shape[0])
    for j in labels.columns:
        if j != key and (titles[j] or not is_counting(labels[j])):
            rows.insert(rows.shape[1], titles[j], typed(labels[j], decimal), allow_duplicates=True)
    if key is not None:
        rows.index = pd.Index(labels[key].astype(object).fillna("unnamed").astype(str).tolist())
    adata = oriented(X, storable_names(rows), columns, hints, corner=titles.get(key, ""))
    # Where cells are columns, their numeric labels are rows among the genes.
    among_genes = [x for x in adata.var_names if x in hints.labels or words.OF_CELLS.fullmatch(x)]
    if among_genes and adata.var_names.is_unique:
        adata.obs[among_genes] = adata[:, among_genes].to_df()
        adata = adata[:, ~adata.var_names.isin(among_genes)].copy()
    if (named := [*rows.columns, *among_genes]) and adata.n_vars:
        notes.append(f"Read as labels, not as measurements: {examples(named, 12)}.")
    note(adata, *notes)
    return adata


def _spare_rows(X: sparse.csr_matrix, labels: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Empty rows, comments, and a footer or totals at the end; and a note on the last."""
    is_empty = np.diff(X.indptr) == X.shape[1]
    for row in np.flatnonzero(is_empty) if X.shape[1] else ():
        is_empty[row] = np.isnan(X.data[X.indptr[row] : X.indptr[row + 1]]).all()
    is_spare, last = is_empty.copy(), np.flatnonzero(~is_empty)[-1:]
    if is_empty.any():
        text = labels[is_empty].map(lambda value: not (pd.isna(value) or is_comment(str(value))))
        is_spare[is_empty] = ~text.any(axis=1).to_numpy(bool)
    for row in last:
        if labels.shape[1] and words.TOTAL.fullmatch(str(labels.iloc[row, 0])):
            is_spare[row:] = True
            return is_spare, ["The last row holds totals, and was left out."]
        if not is_spare[row + 1 :].all():
            is_spare[row + 1 :] = True
            return is_spare, ["Rows without any number at the end were left out."]
    return is_spare, []


def _key_column(labels: pd.DataFrame, titles: dict[Any, str]) -> int | None:
    """The first column that names the rows. Some names may repeat, as those of genes do."""
    for j, values in labels.items():
        is_keyed = bool(words.CORNER.fullmatch(titles[j]))
        is_numeric = pd.api.types.is_numeric_dtype(typed(values.head(100)))
        if (
            2 * values.nunique() > len(values)
            and (is_keyed or not (is_numeric or words.OF_CELLS.fullmatch(titles[j])))
            and (len(titles[j]) > 1 or not is_counting(values))
        ):
            return j
    return None


def _unless_counting(names: pd.Index) -> pd.Index:
    return pd.RangeIndex(len(names)) if is_counting(names) else names
