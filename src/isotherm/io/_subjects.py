"""The rows of a design table that belong to some files."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from isotherm.core import examples, suggest
from isotherm.io._join import one_case
from isotherm.io._labels import check_plain_numbers, read_labels, typed
from isotherm.io._matching import is_counting
from isotherm.io._nifti import ENDING, natural_key

_NAMES = re.compile(
    r"(?i)(.*[-_. ])?(subject|participant|patient|sample|file|image|map|scan|path|id|sub|subj)s?"
    r"([-_. ]?(id|name))?"
)


def read_design(
    path: Path, files: list[Path], columns: Collection[str], *, in_order: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Some columns of a table, with a row for each file; and notes on how they were joined.

    Rows are found by the columns whose values stand in the files' paths, such as subject and
    session. A table that names nothing is taken in order.
    """
    table = read_labels(path)
    titles = {title.lower(): title for title in table} | {title: title for title in table}
    for name in columns:
        if name not in titles and name.lower() not in titles:
            raise ValueError(f"{path} has no column {name!r}. {suggest(name, table.columns)}")
    text = table.astype(object).map(str, na_action="ignore")
    rows, keys = (
        (None, []) if in_order or len(set(files)) < len(files) else _named_rows(text, files)
    )
    if rows is None:
        if len(table) != len(files):
            raise ValueError(
                f"{path} names no maps, and has {len(table)} rows for {len(files)} of them."
            )
        if not in_order and files == sorted(files, key=str) != sorted(files, key=natural_key):
            raise ValueError(
                f"{path} names no maps, and their order is unclear: 10 comes before 2. Add a "
                "column of file names, or pass --in-order."
            )
        rows, notes = (
            np.arange(len(files)),
            ["The table's rows were taken in the order of the maps."],
        )
    else:
        notes = [f"The maps were matched to the table by {examples(keys)}."]
        notes += [f"{len(table) - len(rows)} of its rows have no map."] * (len(table) > len(rows))
    found = {}
    for name in columns:
        values = typed(table[titles.get(name) or titles[name.lower()]].iloc[rows].rename(name))
        found[name], respelled = one_case(values)
        check_plain_numbers(found[name])
        notes += respelled
    return pd.DataFrame(found).set_axis(
        [f"{own.name} (row {i + 1})" for own, i in zip(files, rows, strict=True)]
    ), notes


def _words(text: object) -> str:
    """Letters and numbers apart from case, punctuation and leading zeros, each in brackets."""
    words = re.findall(r"\d+|[^\W\d_]+", ENDING.sub("", str(text)).lower())
    return "".join(f"<{word.lstrip('0') or '0'}>" for word in words)


def _named_rows(text: pd.DataFrame, files: list[Path]) -> tuple[np.ndarray | None, list[str]]:
    paths, keys = [_words(own) for own in files], []
    fits = np.ones((len(files), len(text)), bool)
    for title, column in text.items():
        values = column.map(_words, na_action="ignore")
        is_text, is_titled = values.str.contains(r"[^\d<>]").any(), bool(_NAMES.fullmatch(title))
        is_key = is_titled or (is_text and values.is_unique)
        if not (is_text or is_titled) or values.isna().all():
            continue
        named = _named_values(paths, list(values.dropna().unique()))
        if None not in named and len(set(named)) > 1:
            fits &= np.array(named, object)[:, None] == values.to_numpy(object, na_value=None)
            keys.append(title)
        elif is_key and len(set(named) - {None}) > 1 and 2 * named.count(None) < len(named):
            lacking = [own.name for own, name in zip(files, named, strict=True) if name is None]
            raise ValueError(
                f"These maps are missing from the table's {title!r}: {examples(lacking)}."
            )
    if not keys:
        names = [
            k
            for k, own in text.items()
            if _NAMES.fullmatch(k) and own.is_unique and not is_counting(own)
        ]
        if names:
            raise ValueError(
                f"The table's {names[0]!r} ({examples(text[names[0]], 2)}) does not name the maps "
                f"({examples([own.name for own in files], 2)}). Correct it, or pass --in-order."
            )
        return None, []
    if (counts := fits.sum(axis=1)).min() < 1 or counts.max() > 1 or fits.sum(axis=0).max() > 1:
        is_odd = (counts != 1) | (fits[:, fits.sum(axis=0) > 1]).any(axis=1)
        odd = examples([own.name for own in np.array(files)[is_odd]])
        raise ValueError(
            f"By {examples(keys)}, these maps have no row of their own in the table: {odd}."
        )
    return fits.argmax(axis=1), keys


def _named_values(paths: list[str], values: list[str]) -> list[str | None]:
    """The one value in each path. The longest wins, but not one that stands in all of them."""
    found = [[value for value in values if value and value in path] for path in paths]
    common = set.intersection(*map(set, found))

    least = {value: min(path.count(value) for path in paths) for value in common}

    def choose(path: str, own: list[str]) -> str | None:
        own = [x for x in own if x not in common or path.count(x) > least[x]]
        longest = [x for x in own if x.count("<") == max(y.count("<") for y in own)]
        return longest[0] if len(longest) == 1 else None

    return list(map(choose, paths, found))
