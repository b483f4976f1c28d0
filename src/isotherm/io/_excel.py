"""Worksheets as CSV text, so that a workbook and its export are read alike."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from isotherm.core import suggest
from isotherm.io._reading import Refusal, check_claim
from isotherm.io._text import Opener

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_BYTES_PER_CELL = 80


def worksheets(path: Path, wanted: str | None = None) -> Iterator[tuple[str, Opener]]:
    """The wanted worksheet, or each visible one that has at least two rows and two columns."""
    _check_extent(path)
    with CalamineWorkbook.from_path(str(path)) as book:
        if wanted is not None and wanted not in book.sheet_names:
            raise Refusal(f"it has no worksheet {wanted!r}. {suggest(wanted, book.sheet_names)}")
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for name in visible if wanted is None else [wanted]:
            rows = book.get_sheet_by_name(name).to_python()
            if len(rows) > 1 and len(rows[0]) > 1:
                text = io.StringIO()
                csv.writer(text).writerows(map(_plain, row) for row in rows)
                yield name, partial(pa.BufferReader, text.getvalue().encode())


def _plain(value: Any) -> Any:
    """Excel holds every number as a float, sample 7 too."""
    return int(value) if type(value) is float and value.is_integer() else value


def _check_extent(path: Path) -> None:
    """A worksheet is loaded as a full grid, which one stray cell can make enormous."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', sheet.read(4096))
            if corner:
                width = sum(26**i * (letter - 64) for i, letter in enumerate(corner[1][::-1]))
                check_claim((int(corner[2]), width), _BYTES_PER_CELL * width * int(corner[2]))
