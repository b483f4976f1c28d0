"""Dates in the names of satellite images."""

import calendar
import re
from datetime import date, timedelta
from os import PathLike
from pathlib import Path

import pandas as pd

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_FULL = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
_FULL += "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?"
_GAP, _YEAR = "[-_., ]", r"(?P<year>(?:19|20)\d\d)"
_NAMED = rf"(?<![a-z])(?P<named>{_FULL})(?![a-z])"
_DAY = r"(?P<day>\d\d?)"
# From the most complete to the least. Each stands between non-digits.
_SPELLINGS = [
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{4}}|\d{{6}})?",
    rf"{_YEAR}{_GAP}(?P<month>\d\d?){_GAP}{_DAY}",
    rf"(?:^l[cemot]\d{{7}}|(?<=[._a])){_YEAR}(?P<ordinal>\d{{3}})",  # Landsat, HLS and MODIS
    rf"{_YEAR}{_GAP}*{_NAMED}(?:{_GAP}*{_DAY})?",
    rf"{_NAMED}{_GAP}*{_DAY}{_GAP}+{_YEAR}",
    rf"(?:{_DAY}{_GAP}*)?{_NAMED}{_GAP}*{_YEAR}",
    rf"{_YEAR}{_GAP}(?P<month>\d\d)(?!{_GAP}\d)",
]


def date_of(path: str | PathLike[str]) -> pd.Timestamp:
    """The first date in a file's name. Its year must come first, unless its month is a word.

    Examples
    --------
    >>> str(date_of("S2B_MSIL2A_20211030T044919_N0301.tif").date())
    '2021-10-30'
    """
    name = Path(path).stem.lower()
    for spelling in _SPELLINGS:
        for found in re.finditer(rf"(?<!\d){spelling}(?!\d)", name):
            parts = {key: text for key, text in found.groupdict().items() if text}
            month = (
                _MONTHS.index(parts["named"][:3]) + 1 if "named" in parts else parts.get("month", 1)
            )
            year, day, ordinal = (int(parts.get(key, 1)) for key in ("year", "day", "ordinal"))
            if (
                1 <= int(month) <= 12
                and 1 <= day <= calendar.monthrange(year, int(month))[1]
                and ordinal <= 366
            ):
                return pd.Timestamp(date(year, int(month), day) + timedelta(ordinal - 1))
    # A year will do alone, but not beside a number that may be its month.
    years = re.findall(rf"(?<!\d){_YEAR}(?!\d)", name)
    beside = rf"(?<![a-z\d])\d\d?{_GAP}(19|20)\d\d|(19|20)\d\d{_GAP}\d+(?![a-z\d])"
    if len(years) != 1 or re.search(beside, name):
        raise ValueError(f"The name of {path} has no date with the year first, such as 2021-10-30.")
    return pd.Timestamp(int(years[0]), 1, 1)
