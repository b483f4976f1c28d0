"""The table of interventions: whom each row is for, and at what level."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from isotherm.core import examples
from isotherm.io._matching import is_counting, name_key
from isotherm.io._text import GROUPED, NUMBER
from isotherm.io._titles import column, plain, titled

_REMARKS = r"(.* )?(note|comment|remark|description|detail|reason|ref|reference)s?( \d+)?"
_GROUPS = r"(.* )?(group|arm|cohort|cage|sex|genotype|who|for|except|excluded?|only)s?( id)?"
_DURATIONS = r"(duration|length)( .*)?|days|weeks|hours"
_UNITS = r"((dose|level) )?units?"
_EVERYONE = re.compile(r"all( (subjects|mice|animals|patients|groups))?|every(one|body)|\*")
_AMOUNT = re.compile(rf"(?P<number>{NUMBER.pattern})\s*(?P<unit>(?:[^\W\d]|%)\D*)?")


def levels(table: pd.DataFrame, path: Path, name: str) -> pd.Series:
    """Each row's level. It is 1 for an intervention that has none."""
    if not titled(table, "level"):
        return pd.Series(1.0, table.index)
    title = column(table, path, "level")
    place, texts = f"the column {title!r} of {path}", table[title].dropna().astype(str)
    numbers, units = pd.Series(index=table.index, dtype=float), {}
    for row, text in texts.items():
        if not (match := _AMOUNT.fullmatch(text)):
            raise ValueError(f"{text!r} in {place} is not a number, such as 10 or 10 mg.")
        if "," in match["number"] and GROUPED.fullmatch(match["number"]):
            raise ValueError(f"{text!r} in {place} could be thousands. Write it without a comma.")
        numbers.at[row] = float(match["number"].replace(",", "."))
        units[row] = match["unit"]
    stated = pd.Series(units, table.index, object)
    for other in titled(table, _UNITS):
        stated = stated.fillna(table[other])
    for _, rows in table.groupby(table[name].map(name_key)):
        label, given = rows[name].iloc[0], numbers[rows.index]
        if 0 < given.count() < len(given):
            raise ValueError(f"Some rows of {label!r} are blank in {place}, and some are not.")
        own = stated[given.index[given != 0]].dropna()
        if own.map(lambda unit: "".join(str(unit).lower().split())).nunique() > 1:
            raise ValueError(f"{label!r} has several units in {place}: {examples(own.unique())}.")
    return numbers.fillna(1.0)


def recipients(
    table: pd.DataFrame, path: Path, known: dict[str, str], sheet: pd.DataFrame, subjects: pd.Series
) -> tuple[pd.Series, list[str]]:
    """Each row's list of subjects, or None for all; and a note on the columns that were not used.

    `known` has the titles of the name, start and end. `sheet` has a row for each of `subjects`.
    """
    used = {*known.values(), *titled(table, "level"), *titled(table, _UNITS)}
    rest = table.drop(columns=list(used)).dropna(axis=1, how="all")
    rest = rest.drop(columns=titled(rest, _REMARKS))
    shared = {plain(title): values for title, values in sheet.items() if isinstance(title, str)}
    own = _subject_titles(rest, subjects)
    if len(own) > 1:
        raise ValueError(f"Several columns of {path} name subjects: {examples(own)}. Keep one.")
    filters = dict.fromkeys(own, subjects)
    filters |= {t: shared[plain(t)] for t in rest if t not in own and plain(t) in shared}
    name = known["name"]
    arms = shared.get(plain(name))
    if not filters and arms is not None and _keys(table[name]) & _keys(arms):
        filters[name] = arms
    chosen: dict[Any, list[Any] | None] = dict.fromkeys(table.index)
    for title, labels in filters.items():
        place = f"the column {title!r} of {path}"
        members, is_blank = _members(labels, subjects, place), table[title].isna()
        if (is_blank & ~is_blank.shift(fill_value=True)).sum() > 1:  # as merged cells leave them
            raise ValueError(
                f"Blanks in {place} could mean everyone, or the same as above. Write 'all' or the "
                "names in them."
            )
        for row, cell in table[title].dropna().items():
            if title == name and name_key(cell) not in members:
                continue
            if (found := _listed(cell, members, place, title in own)) is not None:
                chosen[row] = [x for x in chosen[row] or found if x in found]
                if not chosen[row]:
                    raise ValueError(f"{cell!r} in {place} fits no subject of its row.")
    spare = [title for title in rest if title not in filters]
    is_settled = all(found is not None for found in chosen.values())
    for title in spare:
        if doubt := _doubt(table, title, known, None if is_settled else sheet, subjects):
            raise ValueError(
                f"If {title!r} in {path} {doubt}. If it is only a remark, call it 'notes'."
            )
    notes = [f"These columns of {path.name} were not used: {examples(spare)}."] * bool(spare)
    return pd.Series(chosen, dtype=object), notes


def _keys(values: pd.Series) -> set[str]:
    return set(map(name_key, values.dropna()))


def _parts(cell: Any) -> list[str]:
    return list(filter(None, re.split(r"\s*(?:[,;|/&+\n]|\band\b)\s*", str(cell))))


def _words(values: pd.Series) -> set[str]:
    """The names that these cells hold, whole or in lists."""
    parts = [part for cell in values.dropna() for part in _parts(cell)]
    return _keys(values) | set(map(name_key, parts))


def _subject_titles(table: pd.DataFrame, subjects: pd.Series) -> list[str]:
    """Numbers could be anything, so only other names show a column of subjects by themselves."""
    names = {key for key in _keys(subjects) if not NUMBER.fullmatch(key)}
    return (
        titled(table, re.escape(plain(str(subjects.name))))
        or titled(table, "subject")
        or [title for title in table if _words(table[title]) & names]
    )


def _members(labels: pd.Series, subjects: pd.Series, place: str) -> dict[str, list[Any]]:
    """The subjects that have each label."""
    keys = labels.astype(object).map(name_key, na_action="ignore")
    if labels is not subjects and (keys.groupby(subjects).nunique() > 1).any():
        raise ValueError(
            f"{labels.name!r} changes within a subject, so {place} cannot say who was treated. "
            "Name the subjects there instead or, if it is only a remark, call it 'notes'."
        )
    return {str(key): list(own.dropna().unique()) for key, own in subjects.groupby(keys)}


def _listed(
    cell: Any, members: dict[str, list[Any]], place: str, names_subjects: bool
) -> list[Any] | None:
    if name_key(cell) in members:
        return members[name_key(cell)]
    if _EVERYONE.fullmatch(name_key(cell)):
        return None
    parts = [x for p in _parts(cell) for x in ([p] if name_key(p) in members else p.split())]
    if not parts or any(name_key(part) not in members for part in parts):
        unknown = [part for part in _parts(cell) if name_key(part) not in members] or [cell]
        kind = "subjects" if names_subjects else "groups"
        raise ValueError(
            f"In {place}, these {kind} have periods and no samples: {examples(unknown)}."
        )
    return list(dict.fromkeys(x for part in parts for x in members[name_key(part)]))


def _doubt(
    table: pd.DataFrame,
    title: str,
    known: dict[str, str],
    sheet: pd.DataFrame | None,
    subjects: pd.Series,
) -> str:
    """How a spare column might change the result. `sheet` is None if each row has its subjects."""
    values = table[title].dropna().astype(str)
    if title in titled(table, _DURATIONS):
        is_open = table[known["end"]][values.index].isna().any()
        return "says how long a period lasts, give its end" * bool(is_open)
    if title in titled(table, "no|nr|number|row|") and is_counting(values):
        return ""
    if sheet is not None:
        words = _words(values)
        if words & _keys(subjects):
            return f"names subjects, call it {subjects.name!r}"
        labels = {word for word in words if not NUMBER.fullmatch(word)}
        if alike := [other for other in sheet if labels & _keys(sheet[other])]:
            return f"says who was treated, call it {alike[0]!r}, as among the samples"
        if title in titled(table, _GROUPS) and not all(map(_EVERYONE.fullmatch, words)):
            return "says who was treated, give the samples that column too"
    if _keys(values) & {"no", "n", "false"}:
        return "says whether a period took place, leave out the rows that did not"
    varies = (values.groupby(table[known["name"]]).nunique() > 1).any()
    is_amount = all(map(_AMOUNT.fullmatch, values)) and not is_counting(values)
    if varies and not titled(table, "level") and (is_amount or "dos" in title.lower()):
        return "holds doses, call it 'level'"
    return ""
