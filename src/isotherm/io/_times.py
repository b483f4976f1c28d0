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
_DOTTED = re.compile(r"(\d\d?)\.(\d\d?)")
_UNITS = {
    "minute": "min|mins|minutes?",
    "hour": "h|hrs?|hours?",
    "day": "d|days?",
    "week": "w|wks?|weeks?",
    "month": "mos?|months?",
    "year": "y|yrs?|years?",
}
_TOO_MANY_FOR_CHANCE = 8  # decimals that all spell a day and a month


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
        _check_not_dates(columns, texts)
        _check_one_unit(columns, found)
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


def _title_words(column: pd.Series) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(column.name)).lower())


def _unit(word: str) -> str:
    return next((unit for unit, own in _UNITS.items() if re.fullmatch(own, word.lower())), "")


def _check_one_unit(columns: list[pd.Series], found: dict[str, re.Match[str]]) -> None:
    """Units are not converted, since week 1 may be day 7, or days 1 to 7."""
    words = {(m["before"] or m["after"]).lower(): text for text, m in found.items()}
    in_cells = {_unit(word) or word[0]: text for word, text in words.items() if word}
    in_titles = {_unit(word): own.name for own in columns for word in _title_words(own)}
    known = {unit: shown for unit, shown in (in_cells | in_titles).items() if unit in _UNITS}
    for units in (in_cells, known):
        if len(units) > 1:
            raise ValueError(f"The times are in different units: {examples(units.values())}.")


def _check_not_dates(columns: list[pd.Series], texts: list[str]) -> None:
    """Refuse dates such as 20.01, which as decimals would put February before January."""
    dotted = {
        text: match
        for text in texts
        if (match := _DOTTED.fullmatch(text))
        and 1 <= min(pair := (int(match[1]), int(match[2]))) <= 12
        and max(pair) <= 31
    }
    dated = {text for own in columns if "date" in _title_words(own) for text in own}
    odd = [text for text in dotted if text in dated or text.startswith("0")]
    fractions = {match[2] for match in dotted.values()}
    are_many = len(dotted) >= _TOO_MANY_FOR_CHANCE and len(fractions) > 1
    if len(dotted) == len(texts) and (are_many or all(len(own) == 2 for own in fractions)):
        odd = list(dotted)
    if odd:
        raise ValueError(
            f"The time {odd[0]!r} looks like a date without its year. Add the year or, if the "
            f"times are numbers, a unit, as in '{float(odd[0]):g} days'."
        )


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
