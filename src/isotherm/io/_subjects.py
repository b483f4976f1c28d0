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
from isotherm.io._nifti import ENDING, natural_key, short_names


def _title(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)(.*[-_. ])?({words})s?([-_. ]?(id|name|code|number|num|no|nr|#))?\.?")


_SUBJECT = _title("subject|participant|patient|sub|subj|rid|ptid|pid")
_NAMES = _title("sample|file|image|map|scan|path|id|nr")
_SESSION = _title("session|ses|visit|time|timepoint|wave|run")
_GROUPS = _title("site|cent(er|re)|scanner|batch|cohort|study|group|arm|diagnosis|race|ethnicity")


def read_design(
    path: Path,
    files: list[Path],
    columns: Collection[str],
    *,
    labels: Collection[str] = (),
    in_order: bool = False,
) -> tuple[pd.DataFrame, list[str]]:
    """Some columns of a table, with a row for each file; and notes on how they were joined.

    Rows are found by the columns whose values stand in the files' paths, such as subject and
    session. A table that names nothing is taken in order. Numbers are labels in the columns
    named in `labels`, and in those with titles such as site or group.
    """
    table = read_labels(path)
    titles = {title.lower(): title for title in table} | {title: title for title in table}
    for name in [*columns, *labels]:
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
        if pd.api.types.is_numeric_dtype(own := found[name]) and own.nunique() > 2:
            is_code = (own.dropna() % 1 == 0).all() and 2 * own.nunique() <= len(own)
            if name.lower() in map(str.lower, labels) or (is_code and _GROUPS.fullmatch(name)):
                found[name] = own.astype("category")
                notes.append(f"The numbers in {name!r} were taken as labels.")
            elif is_code and not _SUBJECT.fullmatch(name):
                notes.append(f"{name!r} was taken as a quantity. If it is not, pass --labels.")
    return pd.DataFrame(found).set_axis(
        [f"{own} (row {i + 1})" for own, i in zip(short_names(files), rows, strict=True)]
    ), notes


def _words(text: object) -> str:
    """Letters and numbers apart from case, punctuation and leading zeros, each in brackets."""
    text = re.sub(r"^(\d+)\.0+$", r"\1", ENDING.sub("", str(text)).lower())
    words = re.findall(r"\d+|[^\W\d_]+", text)
    return "".join(f"<{word.lstrip('0') or '0'}>" for word in words)


def _named_rows(text: pd.DataFrame, files: list[Path]) -> tuple[np.ndarray | None, list[str]]:
    paths, names = [_words(own) for own in files], np.array(short_names(files))
    text = text.dropna(axis=1, how="all")
    table = text.map(_words, na_action="ignore")
    numeric = [k for k, own in table.items() if own.dropna().str.fullmatch(r"<\d+>").all()]
    places, keys, fits = _places(paths), [], np.ones((len(files), len(text)), bool)
    # Text goes first, then titles that say the most. Bare numbers only settle what is still open.
    for title in sorted(
        table, key=lambda k: (k in numeric, not _SUBJECT.fullmatch(k), not _is_titled(k))
    ):
        values, is_key = table[title], _is_titled(title)
        if title in numeric:
            if fits.sum(axis=1).max() <= 1:
                break
            named = _numbered_values(places, title, values, len(files))
        elif is_key or values.str.contains(r"[^\d<>]").any():
            named = _named_values(paths, list(values.dropna().unique()))
            named = named if len(set(named) - {None}) > 1 else None
            is_key |= values.is_unique
        else:
            continue
        if named is None:
            continue
        if None not in named:
            fits &= np.array(named, object)[:, None] == values.to_numpy(object, na_value=None)
            keys.append(title)
        elif is_key and 2 * named.count(None) < len(named):
            lacking = names[[name is None for name in named]]
            raise ValueError(
                f"These maps are missing from the table's {title!r}: {examples(lacking)}."
            )
    counts = fits.sum(axis=1)
    if keys and (counts == 1).all() and fits.sum(axis=0).max() == 1:
        return fits.argmax(axis=1), keys
    for title, own in text.items():
        is_name = not keys and _NAMES.fullmatch(title) and own.is_unique and not is_counting(own)
        if title not in keys and counts.max() > 1 and (is_name or _SUBJECT.fullmatch(title)):
            raise ValueError(
                f"The table's {title!r} ({examples(own.unique(), 2)}) does not name the maps "
                f"({examples(names, 2)}). Correct it, or pass --in-order."
            )
    if not keys:
        return None, []
    odd = examples(names[(counts != 1) | (fits[:, fits.sum(axis=0) > 1]).any(axis=1)])
    raise ValueError(
        f"By {examples(keys)}, these maps have no row of their own in the table: {odd}."
    )


def _is_titled(title: str) -> bool:
    return bool(_SUBJECT.fullmatch(title) or _NAMES.fullmatch(title))


def _places(paths: list[str]) -> dict[tuple[str, ...], set[str]]:
    """The number that each path has at some place, and the words that stand before it there."""
    slots: dict[str | int, dict[int, str]] = {}
    for row, path in enumerate(paths):
        for place, (word, number) in enumerate(re.findall(r"(?:<([^\d<>]+)>)?(<\d+>)", path)[::-1]):
            for slot in (place, word):
                slots.setdefault(slot, {}).setdefault(row, number)
    places: dict[tuple[str, ...], set[str]] = {}
    for slot, numbers in slots.items():
        if len(numbers) == len(paths):
            words = places.setdefault(tuple(numbers.values()), set())
            words.update([slot] if isinstance(slot, str) and len(slot) > 2 else [])
    return places


def _numbered_values(
    places: dict[tuple[str, ...], set[str]], title: str, values: pd.Series, n_files: int
) -> list[str | None] | None:
    """Each path's value of a column of whole numbers, from the one place that suits it best.

    That place is then used up, so that a session is not read from a subject's number.
    """
    known, ranks, is_session = set(values.dropna()), {}, bool(_SESSION.fullmatch(title))
    for numbers, words in places.items():
        distinct = set(numbers)
        is_called = any(
            title.lower().startswith(word)
            or any(kind.fullmatch(word) and kind.fullmatch(title) for kind in (_SUBJECT, _SESSION))
            for word in words
        )
        if not is_called and any(map((_SUBJECT if is_session else _SESSION).fullmatch, words)):
            continue
        is_id = (
            values.dropna().is_unique
            and len(distinct) == n_files
            and not is_counting(values.str.strip("<>"))
        )
        is_suited = _is_titled(title) or (distinct <= known and (is_called or is_session or is_id))
        if is_suited and (len(distinct) > 1 or (is_called and is_session)):
            ranks[numbers] = is_called, len(distinct & known)
    best = [numbers for numbers, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) != 1:
        return None
    # Ranks and orders of testing are 1 to n too, so only a title can tell them from names.
    is_ranking = known == {f"<{i + 1}>" for i in range(len(known))}
    if is_ranking and not (_is_titled(title) or is_session or ranks[best[0]][0]):
        raise ValueError(
            f"The table's {title!r} may number the maps. If so, call it 'subject'. If not, add a "
            "column of file names, or pass --in-order."
        )
    if known.issuperset(best[0]):
        del places[best[0]]
    return [number if number in known else None for number in best[0]]


def _named_values(paths: list[str], values: list[str]) -> list[str | None]:
    """The one value in each path. The longest wins, but not one that stands in all of them."""
    found = [[value for value in values if value and value in path] for path in paths]
    common = set.intersection(*map(set, found))

    least = {value: min(path.count(value) for path in paths) for value in common}

    def choose(path: str, own: list[str]) -> str | None:
        own = [x for x in own if x not in common or path.count(x) > least[x]]
        longest = [x for x in own if x.count("<") == max(y.count("<") for y in own)]
        return longest[0] if len(longest) == 1 else None

    return list(map(choose, paths, found, strict=True))
