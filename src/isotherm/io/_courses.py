"""The three tables of an intervention study: counts, samples and periods."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import examples
from isotherm.io._join import one_case
from isotherm.io._labels import check_plain_numbers, read_labels, typed
from isotherm.io._matching import is_counting, name_key
from isotherm.io._periods import levels, recipients
from isotherm.io._read import read_named
from isotherm.io._times import parse_times
from isotherm.io._titles import column, titled

_SAMPLE = r"(sample|specimen|library)s? ?(id|name|code|no|nr|number)?"
_ONGOING = r"(?i)ongoing|present|current|open|[-\u2013\u2014]"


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
    who, when = column(sheet, samples, "subject", subject), column(sheet, samples, "time", time)
    table, rows, notes = _joined(counts, sheet, samples)
    sheet = sheet.iloc[rows].set_axis(table.index)
    spells.index = pd.Index([f"row {i + 1} of {periods.name}" for i in range(len(spells))])
    titles = {key: column(spells, periods, key) for key in ("name", "start", "end")}
    times, starts, ends = _times(sheet[when], spells[titles["start"]], spells[titles["end"]], dates)
    subjects, respelled = one_case(sheet[who].astype("category"))
    names, renamed = one_case(spells[titles["name"]].astype("category").rename("name"))
    treated, unused = recipients(spells, periods, titles, sheet, subjects.rename(who))
    spans = pd.DataFrame({"name": names.astype(object), "start": starts, "end": ends})
    spans = spans.assign(level=levels(spells, periods, titles["name"]), subject=treated)
    spans = spans.explode("subject")
    untreated = sorted(set(subjects.dropna()) - set(spans["subject"]))
    if untreated and treated.notna().all():
        notes.append(f"These subjects have no intervention: {examples(untreated)}.")
    fixed = {}
    for name in covariates:
        fixed[name], changes = one_case(typed(sheet[column(sheet, samples, "", name)]))
        check_plain_numbers(fixed[name])
        notes += changes
    arguments = {
        "counts": table,
        "subjects": subjects.rename(who),
        "time": times.rename(when),
        "periods": spans,
        "covariates": pd.DataFrame(fixed) if fixed else None,
    }
    return arguments, [*notes, *unused, *respelled, *renamed]


def _times(
    times: pd.Series, starts: pd.Series, ends: pd.Series, order: str | None
) -> tuple[pd.Series, pd.Series, pd.Series]:
    """On one scale. A period without an end lasts until the last sample."""
    ends = ends.mask(ends.astype(str).str.fullmatch(_ONGOING, na=False))
    times, starts, ends = parse_times([times, starts, ends], order)
    if ends.dtype.kind == "M" and (times != times.dt.normalize()).any():
        ends += pd.Timedelta(seconds=86399) * (ends == ends.dt.normalize())  # the whole last day
    return times, starts, starts.clip(lower=times.max()).where(ends.isna(), ends)


def _joined(
    counts: Path, sheet: pd.DataFrame, path: Path
) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """The counts with samples in rows, however they were saved; and their rows in the sheet."""
    keys = sheet.astype(object).map(name_key, na_action="ignore")
    distinct = [own.dropna() for _, own in keys.items() if 2 * own.nunique() > own.count()]
    table = _upright(read_named(counts, set().union(*distinct)).to_df(), keys, counts)
    names = table.index.map(name_key)
    title = _sample_title(names, keys, path)
    listed = keys[title].dropna()
    if len(lacking := table.index[~names.isin(listed)]):
        raise ValueError(
            f"{len(lacking):,} samples of {counts} are missing from the column {title!r} of "
            f"{path}: {examples(lacking)}."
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


def _upright(table: pd.DataFrame, keys: pd.DataFrame, path: Path) -> pd.DataFrame:
    """The counts, turned so that the names which best fit a column of the sheet are in rows."""
    axes = [set(axis.map(name_key)) for axis in table.axes]
    for titles in (titled(keys, _SAMPLE), list(keys)):
        listed = [set(keys[title].dropna()) for title in titles]
        fits = [max((len(a & b) / len(a | b) for b in listed), default=0) for a in axes]
        if not any(fits):
            continue
        are_both_listed = any(axes[0] | axes[1] <= own for own in listed)
        if fits[0] == fits[1] or (are_both_listed and max(fits) < 1):
            raise ValueError(
                f"Both the rows and the columns of {path} are named like samples. Give the "
                "features other names."
            )
        return table if fits[0] > fits[1] else table.T
    return table


def _sample_title(names: pd.Index, keys: pd.DataFrame, path: Path) -> str:
    """The column that names the samples. Row numbers can fit numbered samples by chance."""
    matches = {title: names.isin(keys[title]).sum() for title in keys}
    usual = titled(keys, _SAMPLE)
    found = [title for title in keys if 2 * matches[title] > max(matches.values())]
    if all(is_counting(keys[title]) for title in found):
        found = [title for title in found if title in usual] or usual[:1] or found
    if not found:
        return (usual or list(keys))[0]
    found = [t for t in found if t in usual] or found
    if len(found) > 1 and (named := titled(keys[found], "id|name")):
        # A blank corner is read as "name", and R puts row numbers under it.
        found = [title for title in named if not is_counting(keys[title])] or found
    if len(keys[found].T.drop_duplicates()) > 1:
        raise ValueError(
            f"Several columns of {path} could name the samples: {examples(found)}. Call the right "
            "one 'sample', and no other."
        )
    return found[0]
