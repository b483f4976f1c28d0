"""The three tables of an intervention study: counts, samples and periods."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import examples, suggest
from isotherm.io._join import one_case
from isotherm.io._labels import check_plain_numbers, read_labels, typed
from isotherm.io._read import read
from isotherm.io._times import parse_times

_TITLES = {
    "subject": r"(subject|participant|patient|person|ind(ividual)?|mouse|animal|donor)s?( id)?",
    "time": r"((collection|sample|sampling|study|visit) )?(time( ?point)?|date|day|week|hour)s?",
    "name": r"name|intervention|treatment|perturbation|drug|diet|event",
    "start": r"(start|begin|from|first)( (date|time|day))?",
    "end": r"(end|stop|to|until|last)( (date|time|day))?",
    "level": r"level|dose|amount",
}


def read_study(
    counts: Path,
    samples: Path,
    periods: Path,
    *,
    subject: str | None = None,
    time: str | None = None,
    covariates: tuple[str, ...] = (),
    dates: str | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """The arguments of `TimeCourses.from_counts`, and notes on how the tables were joined."""
    sheet, spells = read_labels(samples), read_labels(periods)
    who, when = _column(sheet, samples, "subject", subject), _column(sheet, samples, "time", time)
    table, rows, notes = _joined(counts, sheet, samples)
    sheet = sheet.iloc[rows].set_axis(table.index)
    found = {key: spells[_column(spells, periods, key)] for key in ("name", "start", "end")}
    times, starts, ends = parse_times([sheet[when], found["start"], found["end"]], dates)
    if ends.dtype.kind == "M" and (times != times.dt.normalize()).any():
        ends += pd.Timedelta(seconds=86399) * (ends == ends.dt.normalize())  # the whole last day
    subjects, respelled = one_case(sheet[who].astype("category"))
    names, renamed = one_case(found["name"].astype("category").rename("name"))
    spans = pd.DataFrame({"name": names.astype(object), "start": starts, "end": ends})
    if level := _matching(spells, _TITLES["level"]):
        spans["level"] = typed(spells[level[0]])
    spans = spans.set_axis([f"row {i + 1} of {periods.name}" for i in range(len(spans))])
    if own := _matching(spells, re.escape(_plain(who))) or _matching(spells, _TITLES["subject"]):
        spellings = {_key(name): name for name in subjects.dropna().unique()}
        named = spells[own[0]].map(lambda x: spellings.get(_key(x), x), na_action="ignore")
        spans["subject"] = named.astype(object).to_numpy()
        untreated = sorted(set(subjects.dropna()) - set(named))
        if untreated and named.notna().all():
            notes.append(f"These subjects have no intervention: {examples(untreated)}.")
    else:
        for title in spells.columns.difference([*(own.name for own in found.values()), *level]):
            if spells[title].isin(subjects).all():
                raise ValueError(f"If {title!r} in {periods} names subjects, call it {who!r}.")
    fixed = {}
    for name in covariates:
        fixed[name], changes = one_case(typed(sheet[_column(sheet, samples, "", name)]))
        check_plain_numbers(fixed[name])
        notes += changes
    arguments = {
        "counts": table,
        "subjects": subjects.rename(who),
        "time": times.rename(when),
        "periods": spans,
        "covariates": pd.DataFrame(fixed) if fixed else None,
    }
    return arguments, [*notes, *respelled, *renamed]


def _plain(title: str) -> str:
    return " ".join(re.findall(r"[a-z]+|\d+", re.sub(r"(?i)id$", " id", title).lower()))


def _key(name: Any) -> str:
    """A name apart from case, and from what a spreadsheet does to numbers."""
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", str(name).strip().lower())


def _matching(table: pd.DataFrame, pattern: str) -> list[str]:
    return [title for title in table if re.fullmatch(pattern, _plain(title))]


def _column(table: pd.DataFrame, path: Path, kind: str, given: str | None = None) -> str:
    if given is not None:
        found = [title for title in table if title.lower() == given.lower()]
        if not found:
            raise ValueError(f"{path} has no column {given!r}. {suggest(given, table.columns)}")
        return given if given in found else found[0]
    found = _matching(table, kind) or _matching(table, _TITLES[kind])
    if len(found) != 1:
        way_out = f"Choose with --{kind}" if kind in ("subject", "time") else f"Call one {kind!r}"
        raise ValueError(
            f"It is unclear which column of {path} is the {kind}: "
            f"{examples(found or table.columns, 8)}. {way_out}."
        )
    return found[0]


def _joined(
    counts: Path, sheet: pd.DataFrame, path: Path
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """The counts with samples in rows, however they were saved; and their rows in the sheet."""
    table = read(counts, genes_in="columns").to_df()
    keys = {title: values.map(_key, na_action="ignore") for title, values in sheet.items()}
    options = [(own, title) for own in (table, table.T) for title in keys]
    table, title = max(options, key=lambda pair: pair[0].index.map(_key).isin(keys[pair[1]]).sum())
    names, listed = table.index.map(_key), keys[title].dropna()
    if len(lacking := table.index[~names.isin(listed)]):
        raise ValueError(
            f"{len(lacking):,} samples of {counts} are missing from {path}: {examples(lacking)}."
        )
    if len(
        repeated := [
            *table.index[names.duplicated()],
            *sheet[title][listed.index[listed.duplicated()]],
        ]
    ):
        raise ValueError(f"These samples are listed twice: {examples(repeated)}.")
    notes = [f"{len(listed) - len(names)} rows of {path.name} have no counts."] * (
        len(listed) > len(names)
    )
    if len(empty := table.index[~table.any(axis=1)]):
        notes.append(f"These samples have no reads, and were left out: {examples(empty)}.")
    kept = ~table.index.isin(empty)
    return (
        table[kept],
        listed.index[pd.Index(listed).get_indexer_for(names[kept])].to_numpy(),
        notes,
    )
