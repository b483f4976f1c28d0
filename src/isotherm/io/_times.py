"""Times as people type them."""

import re
from datetime import datetime

import pandas as pd
from dateutil import parser

from isotherm.core import examples

_COUNTED = re.compile(
    r"(?i)(?:(?P<before>[a-z]+)[ _.]?)?(?P<number>[+-]?\d*\.?\d+) ?(?P<after>[a-z]*)"
)
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ](\d\d?)[-/. ](\d{4}|\d\d)\b")
_PACKED = re.compile(r"(19|20)\d\d[01]\d[0-3]\d")


def parse_times(columns: list[pd.Series], order: str | None = None) -> list[pd.Series]:
    """Columns of text as numbers, such as "3" or "Day 3", or else as dates.

    They are read together, since one date such as 25/03/2024 shows that all put the day first.
    Otherwise `order` must say "day-first" or "month-first". Missing values stay missing.
    """
    columns = [
        own.astype(object).map(lambda x: str(x).strip(), na_action="ignore") for own in columns
    ]
    texts = list(pd.concat(columns).dropna().unique())
    counted = {text: _COUNTED.fullmatch(text) for text in texts if not _PACKED.fullmatch(text)}
    found = {text: match for text, match in counted.items() if match and not _has_month(match)}
    if len(found) == len(texts):
        units = {(m["before"] or m["after"] or "")[:1].lower(): text for text, m in found.items()}
        if len(units.keys() - {""}) > 1:
            raise ValueError(f"The times are in different units: {examples(units.values())}.")
        return [
            own.map({k: float(m["number"]) for k, m in found.items()}).astype(float)
            for own in columns
        ]
    is_day_first = _is_day_first(texts, order)
    dates = {text: _date(text, is_day_first) for text in texts if text not in found}
    if found:
        both = examples([next(iter(found)), next(iter(dates))])
        raise ValueError(f"The times mix numbers and dates: {both}.")
    if len({date.tzinfo is None for date in dates.values()}) > 1:
        raise ValueError("Some dates have a time zone, and some do not.")
    return [pd.to_datetime(own.map(dates), utc=True).dt.tz_localize(None) for own in columns]


def _has_month(match: re.Match[str]) -> bool:
    return any(parser.parserinfo().month(match[side] or "") for side in ("before", "after"))


def _is_day_first(texts: list[str], order: str | None) -> bool:
    pairs = {t: (int(m[1]), int(m[2])) for t in texts if (m := _YEAR_LAST.match(t))}
    shown = {
        name: [text for text, pair in pairs.items() if pair[place] > 12]
        for place, name in enumerate(["day-first", "month-first"])
    }
    if len(orders := {name for name, own in shown.items() if own} | {order} - {None}) > 1:
        odd = examples([own[0] for own in shown.values() if own])
        raise ValueError(f"The dates are not all {order or 'in one order'}: {odd}.")
    if not orders and (unclear := [text for text, (a, b) in pairs.items() if a != b]):
        raise ValueError(
            f"In dates such as {unclear[0]!r}, the day or the month could come first. Say which, "
            "with --dates day-first or --dates month-first."
        )
    return orders == {"day-first"}


def _date(text: str, is_day_first: bool) -> datetime:
    """Read against two defaults, which shows a date that lacks its year, month or day."""
    first = is_day_first and bool(_YEAR_LAST.match(text))
    try:
        one, other = (
            parser.parse(text, default=datetime(*own), dayfirst=first)
            for own in [(2000, 1, 1), (2004, 3, 3)]
        )
    except ValueError, OverflowError:
        raise ValueError(f"The time {text!r} is neither a number nor a date.") from None
    if one != other:
        raise ValueError(f"The time {text!r} is not a whole date, with a day, a month and a year.")
    return one
