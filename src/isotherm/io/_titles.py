"""The columns of an intervention study's tables, found by their titles."""

import re
from pathlib import Path

import pandas as pd

from isotherm.core import examples, suggest

_UNIT = r"(minute|min|hour|hr|h|day|d|week|wk|month|year)s?"
_MOMENT = rf"( (date|time))?( (in )?{_UNIT})?"
_TITLES = {
    "subject": r"(subject|participant|patient|person|ind(ividual)?|mouse|mice|animal|donor)s?"
    r"( id)?",
    "time": r"((collection|sample|sampling|study|visit) )?"
    rf"(time( ?point)?|date|day|week|hour)s?( (in )?{_UNIT})?",
    "name": r"name|intervention|treatment|perturbation|drug|diet|event",
    "start": rf"(start|begin|from|first){_MOMENT}",
    "end": rf"(end|stop|to|until|last){_MOMENT}",
    "level": r"(daily )?(level|dose|dosage|amount|conc|concentration)s?"
    r"( (level|in|per|[mµunk]?g|[mµu]?l|[mµun]m|iu|cfu|day|d))*",
}


def plain(title: str) -> str:
    """A title's words, apart from case, punctuation and a remark in brackets."""
    bare = re.sub(r"(?<=\w)\s*[(\[].*[)\]]$", "", title)
    return " ".join(re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?i)id$", " id", bare).lower()))


def titled(table: pd.DataFrame, kind: str) -> list[str]:
    """The titles that are usual for a kind of column, or else that match it as a pattern."""
    return [title for title in table if re.fullmatch(_TITLES.get(kind, kind), plain(title))]


def column(table: pd.DataFrame, path: Path, kind: str, given: str | None = None) -> str:
    """The one title of this kind, or the one that the user gave."""
    if given is not None:
        found = [title for title in table if title.lower() == given.lower()]
        if not found:
            raise ValueError(f"{path} has no column {given!r}. {suggest(given, table.columns)}")
        return given if given in found else found[0]
    found = [title for title in table if plain(title) == kind] or titled(table, kind)
    if len(found) != 1:
        way_out = f"Choose with --{kind}" if kind in ("subject", "time") else f"Call one {kind!r}"
        raise ValueError(
            f"It is unclear which column of {path} is the {kind}: "
            f"{examples(found or table.columns, 8)}. {way_out}."
        )
    return found[0]
