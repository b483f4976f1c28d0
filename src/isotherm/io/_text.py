"""Where a table lies in a text file: its separator, header, first row and decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from isotherm.io import _vocabulary as words
from isotherm.io._reading import Refusal

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"})
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?|[+-]?[iI]nf", re.ASCII)
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' \xa0\u202f]\d{3})+([.,]\d+)?", re.ASCII)
"""A number that may have thousands separators."""

_SEPARATORS = "\t;,| "
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?A]$)|!|\^(?=[A-Z]+ = )")  # but not Excel's #N/A or #REF!
_SAMPLE_CHARACTERS, _SAMPLE_ROWS = 2**17, 12
_SCORED_FIELDS = 200
_NARROW = 3  # columns, as few as a title with a comma in it has

Opener = Callable[[], pa.NativeFile]
Row = list[str]


@dataclass(frozen=True)
class Layout:
    """The start of a table, below any title.

    Attributes
    ----------
    rows
        The first rows, the header among them, all of one width. A short header is filled out,
        and one that is written as a comment is taken too.
    lines
        How many lines of the file come before each of them.
    """

    separator: str
    rows: list[Row]
    lines: list[int]

    @classmethod
    def of(cls, source: Opener, *, may_be_list: bool = False) -> Layout:
        """Work the layout out from the first lines. Only labels may be a single column."""
        lines = _first_lines(source)
        splits = {separator: _split(lines, separator) for separator in _SEPARATORS}
        scores = {separator: _fit(rows) for separator, rows in splits.items()}
        if any(scores[separator][0] for separator in _SEPARATORS.strip(" ")):
            del scores[" "]  # labels hold spaces
        separator = max(scores, key=scores.__getitem__)
        if not scores[separator][0] and may_be_list and not splits["\t"]:
            listed = [(i, row) for i, row in _split([*lines, "\t"], "\t") if not is_comment(row[0])]
            if listed:
                return cls("\t", [row for _, row in listed], [line for line, _ in listed])
        if not scores[separator][0]:
            raise Refusal("it holds no table: no two lines have two or more columns.")
        found = splits[separator]
        table = [(line, row) for line, row in found if not is_comment(row[0])]
        width = _width([row for _, row in table])
        table = _from_header(table, width)
        above = [(line, row) for line, row in found if line < table[0][0]][-1:]
        for line, (first, *rest) in above:
            row = [first.lstrip("# "), *rest]
            if first.startswith("#") and _is_commented_header(row, table[0][1]):
                table.insert(0, (line, row))
        return cls(separator, [row for _, row in table], [line for line, _ in table])

    def batches(
        self, source: Opener, first_row: int, types: list[pa.DataType], decimal: str = "."
    ) -> Iterator[pa.RecordBatch]:
        """The rows from there to the end of the file, in blocks. Columns are named by position."""
        names, ragged = list(map(str, range(len(types)))), []

        def judge(row: Any) -> str:
            text = row.text.strip(f'{self.separator}" \t\r\n\x1a\xa0')
            if text and not is_comment(text):
                ragged.append(row)
            return "error" if ragged else "skip"

        # Each block costs a fixed time a column, so a wide table needs large ones.
        block_size = min(max(2**22, 1000 * len(types)), 2**26)
        try:
            with source() as stream:
                yield from arrow_csv.open_csv(
                    stream,
                    read_options=arrow_csv.ReadOptions(
                        column_names=names,
                        skip_rows=self.lines[first_row],
                        block_size=block_size,
                        use_threads=False,
                    ),
                    parse_options=arrow_csv.ParseOptions(
                        delimiter=self.separator, newlines_in_values=True, invalid_row_handler=judge
                    ),
                    convert_options=arrow_csv.ConvertOptions(
                        column_types=dict(zip(names, types, strict=True)),
                        null_values=[*MISSING, " "],
                        decimal_point=decimal,
                    ),
                )
        except pa.ArrowInvalid as error:
            if ragged:
                raise Refusal(
                    f"the row that starts {ragged[0].text[:40]!r} has "
                    f"{ragged[0].actual_columns:,} fields, but the table has {len(types):,}."
                ) from None
            if "UTF8" in str(error):
                raise UnicodeDecodeError("utf-8", b"", 0, 0, str(error)) from None
            raise


def decimal_mark(fields: Iterable[str], separator: str) -> str | None:
    """The decimal mark of these fields, or None if it could as well set off thousands."""
    numbers = list(filter(NUMBER.fullmatch, fields))
    usual, other = ",." if separator == ";" else ".,"
    marked = {mark: [text for text in numbers if mark in text] for mark in ",."}
    if not marked[other] or len(marked[usual]) > len(marked[other]):
        return usual
    return None if all(map(GROUPED.fullmatch, marked[other])) else other


def is_comment(field: str) -> bool:
    """Whether a line that starts so is a remark. A row may start with "#1", or a colour."""
    return bool(_COMMENT.match(field)) and not re.match(r"#(\d+|[0-9A-Fa-f]{6})\b", field)


def clean(text: pd.Series) -> pd.Series:
    """Text without the spaces around it, and with missing values as such."""
    text = text.astype(object).str.strip()
    return text.where(~text.isin(MISSING))


def _first_lines(source: Opener) -> list[str]:
    lines, size, n_rows = [], 0, 0
    with io.TextIOWrapper(io.BufferedReader(source()), "utf-8-sig", newline="") as text:
        for line in text:
            lines.append(line)
            if not is_comment(line) and line.strip(_SEPARATORS + "\r\n"):
                size, n_rows = size + len(line), n_rows + 1
            if size > _SAMPLE_CHARACTERS and n_rows >= _SAMPLE_ROWS:
                break
    if not n_rows:
        raise Refusal("it is empty.")
    if "\0" in lines[0]:
        raise UnicodeDecodeError("utf-8", b"", 0, 0, "binary")
    return lines


def _split(lines: list[str], separator: str) -> list[tuple[int, Row]]:
    """Each row that is not blank, with the number of lines before it."""
    if not any(separator in line for line in lines):
        return []
    reader, rows, line = csv.reader(lines, delimiter=separator), [], 0
    try:
        for row in reader:
            if any(fields := list(map(str.strip, row))):
                rows.append((line, fields))
            line = reader.line_num
    except csv.Error:
        return []
    return rows


def _width(rows: list[Row]) -> int:
    counts = Counter(len(row) for row in rows if len(row) > 1)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _fit(found: list[tuple[int, Row]]) -> tuple[int, int]:
    """How many rows a separator cuts to one width, and how many numbers it lays bare."""
    rows = [row for _, row in found if not is_comment(row[0])]
    width = _width(rows)
    rows = [row for row in rows if max(2, width - 1) <= len(row) <= width]
    if 2 * len(rows) < len(found) - sum(is_comment(row[0]) for _, row in found) - 4:
        return 0, 0
    fields = chain.from_iterable(row[:_SCORED_FIELDS] for row in rows[-_SAMPLE_ROWS:])
    return len(rows), sum(bool(NUMBER.fullmatch(field)) for field in fields)


def _from_header(table: list[tuple[int, Row]], width: int) -> list[tuple[int, Row]]:
    """The rows from the first that names most columns, which no title does."""
    full = [row for _, row in table if len(row) == width]
    used = [j for j, column in enumerate(zip(*full, strict=True)) if any(column)]
    has_row_names = not NUMBER.fullmatch(full[-1][0])

    def filled_out(row: Row) -> Row:
        """R leaves out the corner, and some programs end every line with a separator."""
        row = row[:width] if not any(row[width:]) else row
        is_whole = not has_row_names or words.CORNER.fullmatch(row[0])
        if len(row) == width - 1:
            return [*row, ""] if is_whole and used[-1] < width - 1 else ["", *row]
        is_short = len(row) > used[-1] and not row[used[-1]] and all(row[: used[-1]])
        return ["", *row[:-1]] if is_short and not is_whole and used[-1] == width - 2 else row

    def could_be_header(row: Row) -> bool:
        row = filled_out(row)
        return len(row) == width and sum(bool(row[j]) for j in used[1:]) >= 0.6 * len(used[1:])

    candidates = [i for i, (_, row) in enumerate(table[:100]) if could_be_header(row)]
    if not candidates:
        raise Refusal("no row names most of its columns.")
    start, first = candidates[0], table[candidates[0]][1]
    if len(used) <= _NARROW or (len(first) < width and len(used) <= 3 * _NARROW):
        is_prose = any(" " in field for field in first)
        keyed = [i for i in candidates[:4] if _is_keyed(table[i][1], width, used, is_prose)]
        if (
            len(first) == width and all(first) and not is_prose
        ):  # a blank below it is a missing value
            keyed = [i for i in keyed if table[i][1][used[0]]]
        start = (
            keyed[0] if keyed else candidates[:2][-1] if is_prose and len(first) < width else start
        )
    for _, row in table[start + 1 :]:
        if len(row) != width:
            raise Refusal(
                f"the row that starts {row[0][:40]!r} has {len(row):,} fields, but the table has "
                f"{width:,}."
            )
    line, header = table[start]
    if len(header) < width and (filled := filled_out(header))[-1] and used[-1] < width - 1:
        raise Refusal(
            f"its header is one field short, and its last column is empty, so {filled[1]!r} could "
            "name either the first column or the second. Give the first a name such as 'id'."
        )
    return [(line, filled_out(header)), *table[start + 1 :]]


def _is_keyed(row: Row, width: int, used: list[int], is_in_doubt: bool = False) -> bool:
    """Whether a row shows itself a header, by an empty corner or a word such as "sample"."""
    if len(row) != width:
        return False
    names = [row[j] for j in used if len(row[j]) > 1]
    patterns = [words.KEY, words.OF_CELLS] if is_in_doubt else [words.KEY]
    return not row[used[0]] or any(one.fullmatch(name) for one in patterns for name in names)


def _is_commented_header(comment: Row, below: Row) -> bool:
    """A comment is the header if it fits the table, and what follows it is none."""
    if len(comment) != len(below) or not all(comment[1:]):
        return False
    if 2 * sum(bool(NUMBER.fullmatch(field)) for field in below[1:]) >= len(below[1:]) + 1:
        return not words.CORNER.fullmatch(below[0])
    width, used = len(below), list(range(len(below)))
    is_keyed = _is_keyed(comment, width, used) or words.CORNER.fullmatch(comment[0])
    return bool(is_keyed) and not _is_keyed(below, width, used)
