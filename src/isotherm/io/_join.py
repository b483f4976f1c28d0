"""A sample sheet or a table of cells, joined to the cells by name."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm.core import examples
from isotherm.io import _vocabulary as words
from isotherm.io._combine import INPUT, ORIGINAL_NAME
from isotherm.io._labels import typed
from isotherm.io._matching import folded, is_counting, match_key, sample_name, with_nearest
from isotherm.io._reading import note
from isotherm.io._storable import spare_key
from isotherm.io._streams import subset

_GENOTYPE = re.compile(r"(?i).*[/|].*|(([a-z])\2[ ;]?)+")
_GAP = re.compile(r"(?<=[a-z])[-_ ]+(?=[a-z\d])")
_TRIED = 2000  # names


@dataclass(frozen=True)
class _Match:
    """Names in the data, names in a table, and the table's row for each of the former, or -1."""

    ours: pd.Index
    theirs: pd.Index
    rows: np.ndarray

    @classmethod
    def of(cls, ours: pd.Index, theirs: pd.Index) -> _Match:
        """Match exact spellings, and then others where that leaves no doubt."""
        rows = _lookup(ours, theirs)
        if (rows < 0).any():
            keys = match_key(ours)
            loose = np.where(keys.duplicated(keep=False), -1, _lookup(keys, match_key(theirs)))
            rows = np.where((rows < 0) & ~np.isin(loose, rows), loose, rows)
        return cls(ours, theirs, rows)

    @property
    def n_found(self) -> int:
        return int((self.rows >= 0).sum())

    def check(self, adata: AnnData, what: str, table: str, only_listed: bool) -> None:
        """Refuse names without a row, and note rows without a name."""
        missing = self.ours[self.rows < 0]
        spare = self.theirs[~np.isin(np.arange(len(self.theirs)), self.rows)].dropna()
        if len(
            repeated := spare[
                match_key(spare).duplicated() & match_key(spare).isin(match_key(missing))
            ]
        ):
            raise ValueError(f"The {table} has several rows for {examples(repeated.unique())}.")
        lacking = f"{len(missing):,} of {len(self.ours):,} {what}s"
        if len(missing) and not (only_listed and self.n_found):
            way_out = ", or pass --only-listed to leave them out" * bool(self.n_found)
            raise ValueError(
                f"The {table} has no row for {lacking}: {with_nearest(missing, spare)}. "
                f"Correct the names{way_out}."
            )
        if len(missing):
            note(
                adata, f"Left out {lacking} that the {table} lacks: {with_nearest(missing, spare)}."
            )
        if len(spare):
            note(adata, f"Rows of the {table} that match no {what}: {examples(spare)}.")


def join_samples(
    adata: AnnData, sheet: pd.DataFrame, name: str, labels: Collection[str], only_listed: bool
) -> AnnData:
    """Give each cell its sample's row. `name` is that of the input, if there is only one."""
    obs = pd.DataFrame(adata.obs)
    titles = {title.lower() for title in sheet}
    ours = [obs[INPUT] if INPUT in obs else pd.Series(name, obs.index)]
    ours += [obs[k] for k in obs if k in labels or words.SAMPLE.fullmatch(k) or k.lower() in titles]
    options = []
    for values in ours:
        samples = pd.Categorical(values.astype(str))
        for title, column in sheet.items():
            text = column.astype(object).map(str, na_action="ignore")
            for theirs in (text, text.map(sample_name, na_action="ignore")):
                match = _Match.of(samples.categories, pd.Index(theirs, dtype=object))
                options.append((match, samples.codes, title))

    def rank(option: tuple[_Match, np.ndarray, str]) -> tuple[int, bool, bool]:
        """Without any match, the column that was meant gives the best message."""
        match, _, title = option
        n_named = match_key(match.ours).isin(match_key(match.theirs)).sum()
        is_titled = bool(words.SAMPLE.fullmatch(title))
        could_be_key = 2 * match.theirs.nunique() > len(sheet)
        return n_named * could_be_key, is_titled, not is_counting(match.theirs)

    match, codes, key = best = max(options, key=rank)
    match.check(adata, "sample", "sample sheet", only_listed)
    for other, other_codes, title in (x for x in options if rank(x) == rank(best) and x[2] != key):
        if (other.rows[other_codes] != match.rows[codes]).any() and other.n_found == match.n_found:
            raise ValueError(
                f"The columns {key!r} and {title!r} of the sample sheet both name the samples, but "
                "differently. Call the right one 'sample'."
            )
    replicate = next(filter(words.SAMPLE.fullmatch, sheet), key)
    names = sheet[replicate].astype(object).map(str, na_action="ignore")
    table = sheet.assign(sample=match.theirs if replicate == key else names)
    return _attach(adata, table, match.rows[codes], as_text={key, replicate, "sample"})


def join_cells(adata: AnnData, table: pd.DataFrame, only_listed: bool) -> AnnData:
    """Give each cell its row, by name, or by its number if the cells have no names."""
    options = list(_name_columns(adata, table))
    keys = {id(ours): match_key(ours) for ours, _, _ in options}

    def promise(option: tuple[pd.Index, pd.Index, str]) -> tuple[float, int]:
        ours, theirs, _ = option
        tried = match_key(theirs[:: 1 + len(theirs) // _TRIED])
        return tried.isin(keys[id(ours)]).mean() * (ours.nunique() / len(ours)), theirs.nunique()

    if not options and _is_unnamed(adata):
        return _attach(adata, table, _numbered_rows(adata, table), ())
    if not options:
        raise ValueError(
            "No column of the metadata names each cell once. For one row a sample, use --samples."
        )
    ours, theirs, title = max(options, key=promise)
    match = _Match.of(ours, theirs)
    if INPUT in adata.obs and match.n_found:
        is_listed = pd.Series(match.rows >= 0).groupby(adata.obs[INPUT].to_numpy()).any()
        if not is_listed.all():
            raise ValueError(
                f"The metadata names no cell of {examples(is_listed.index[~is_listed])}. Give it a "
                "column of the samples' names, or leave those inputs out."
            )
    match.check(adata, "cell", "metadata", only_listed)
    return _attach(adata, table.drop(columns=title, errors="ignore"), match.rows, ())


def _is_unnamed(adata: AnnData) -> bool:
    return adata.obs_names.equals(pd.RangeIndex(adata.n_obs).astype(str))


def _numbered_rows(adata: AnnData, table: pd.DataFrame) -> np.ndarray:
    """The rows in the order of a column that numbers the cells, or else as they come."""
    if len(table) != adata.n_obs:
        raise ValueError(
            f"The {adata.n_obs:,} cells have no names, so the metadata needs a row for each, in "
            f"their order. It has {len(table):,}."
        )
    for title in filter(words.CORNER.fullmatch, table):
        numbers = pd.to_numeric(table[title].astype(object), errors="coerce").reset_index(drop=True)
        if is_counting(numbers.sort_values()) and not numbers.is_monotonic_increasing:
            note(adata, f"The cells have no names, so {title!r} was taken to number them.")
            return numbers.argsort().to_numpy()
    note(adata, "The cells have no names, so the metadata was joined in the order of its rows.")
    return np.arange(len(table))


def _name_columns(adata: AnnData, table: pd.DataFrame) -> Iterator[tuple[pd.Index, pd.Index, str]]:
    """Ways in which the table might name the cells: our names, its names, and their column."""
    text = table.astype(object).map(str, na_action="ignore")
    n_distinct = text.nunique()
    keys = n_distinct.index[2 * n_distinct > len(text)]
    if _is_unnamed(adata):
        for title in keys.intersection(adata.obs.columns):
            yield pd.Index(adata.obs[title].astype(str), dtype=object), pd.Index(text[title]), title
        return
    ours = [adata.obs_names.astype(object)]
    if ORIGINAL_NAME in adata.obs:
        names, inputs = (adata.obs[k].astype(str).astype(object) for k in (ORIGINAL_NAME, INPUT))
        ours += [pd.Index(names + "_" + inputs), pd.Index(names)]
        known, paired = match_key(inputs.unique()), pd.Index(inputs + "_" + _bare(names))
        for sample in text:
            if match_key(text[sample].dropna().unique()[:_TRIED]).isin(known).any():
                could_pair = n_distinct * n_distinct[sample] >= len(text)
                for title in n_distinct.index[could_pair].drop(sample, errors="ignore"):
                    both = text[sample].fillna("") + "_" + _bare(text[title].fillna(""))
                    yield paired, pd.Index(both), ""
    for title in keys:
        for names in ours:
            yield names, pd.Index(text[title], dtype=object), title


def _bare(names: pd.Series) -> pd.Series:
    """Barcodes without what Seurat and Cell Ranger add to tell samples apart."""
    return names.str.extract(f"({words.BARCODE})", expand=False).fillna(names).astype(object)


def _lookup(ours: pd.Index, theirs: pd.Index) -> np.ndarray:
    """The position of each name among those that stand once on both sides, or -1."""
    single = np.flatnonzero(~theirs.duplicated(keep=False))
    found = np.append(single, -1)[theirs[single].get_indexer(ours)]
    return np.where(ours.duplicated(keep=False), -1, found)


def _attach(
    adata: AnnData, table: pd.DataFrame, rows: np.ndarray, as_text: Collection[str]
) -> AnnData:
    """Write the rows to `obs`. A column that the input had, and that differs, is kept too."""
    if (rows < 0).any():
        adata, rows = subset(adata, rows >= 0), rows[rows >= 0]
    used, rows = np.unique(rows, return_inverse=True)
    for title, column in table.iloc[used].items():
        is_text = title in as_text
        column, notes = (column.astype("category"), []) if is_text else one_case(typed(column))
        note(adata, *notes)
        values = column.array[rows]
        if title in adata.obs and (adata.obs[title].astype(str).array != values.astype(str)).any():
            adata.obs[spare_key(title, adata.obs)] = adata.obs[title]
        adata.obs[title] = values
    return adata


def one_case(labels: pd.Series) -> tuple[pd.Series, list[str]]:
    """Labels that differ only in how they are typed as one, but for genotypes such as Aa."""
    if not isinstance(labels.dtype, pd.CategoricalDtype):
        return labels, []
    usual: dict[str, Any] = {}
    respelled = {
        label: first
        for label in labels.value_counts(sort=False)
        .sort_values(ascending=False, kind="stable")
        .index
        if (first := usual.setdefault(_GAP.sub(" ", folded(label)), label)) != label
        and not _GENOTYPE.fullmatch(label)
    }
    if not respelled:
        return labels, []
    notes = [f"In {labels.name!r}, {a!r} was read as {b!r}." for a, b in respelled.items()]
    return typed(labels.astype(object).replace(respelled)), notes
