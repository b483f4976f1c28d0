"""Finished steps in a folder, each under a digest of everything that it depends on."""

import hashlib
import os
import zipfile
import zlib
from contextlib import suppress
from copy import copy
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm import __version__
from isotherm._annotated import HELD, VARIABLE, column, gene_columns, representation, values
from isotherm._settings import Settings
from isotherm.core import columns_of, columns_on_disk
from isotherm.counts import gene_symbols
from isotherm.graph import Graph
from isotherm.io import is_mapped, read_array, read_items, write_array, write_items
from isotherm.pipeline._steps import Step

_PARTS = ("obs", "obsm", "uns")
_COLUMNS = ("condition", "sample", "pair", "covariates", "batch")


class Stages:
    """Runs steps on a scratch AnnData, or puts back what they wrote in an earlier run.

    Digests start from the values of the cells that passed, and never from a file's name or date.
    """

    def __init__(self, folder: Path | None, work: AnnData, settings: Settings, kind: str) -> None:
        self._folder, self._work, self._settings = folder, work, settings
        self._digests: dict[str, str] = {}
        self._reused: list[str] = []
        if folder is not None:
            matrix, var = values(work, "X"), pd.DataFrame(work.var)
            genes = [var.index, gene_symbols(var), gene_columns(work), var[VARIABLE]]
            self._input = [
                __version__,
                matrix.fingerprint,
                str(matrix.dtype),
                matrix.is_sparse,
                kind,
            ]
            self._input += [part.tolist() for part in genes]

    def reused(self) -> np.ndarray:
        """The names of the steps that were not run again."""
        return np.array(self._reused, dtype=object)

    def run(self, step: Step) -> None:
        """Get the step's results into the AnnData, one way or the other."""
        names = list(signature(step.function).parameters)[1 + len(step.arguments) :]
        settings = {name: getattr(self._settings, name) for name in names}
        if self._folder is None:
            step.function(self._work, *step.arguments, **settings)
            return
        path = self._folder / f"{step.name}-{self._digest(step, settings)}.stage"
        if self._restore(path):
            self._reused.append(step.name)
            return
        before = {part: set(getattr(self._work, part)) for part in _PARTS}
        step.function(self._work, *step.arguments, **settings)
        self._folder.mkdir(parents=True, exist_ok=True)
        for earlier in self._folder.glob(f"{step.name}-{'[0-9a-f]' * 32}.stage*"):
            earlier.unlink(missing_ok=True)
        unfinished = path.with_suffix(f".stage{os.getpid()}")
        try:
            self._save(unfinished, before)
            with suppress(FileNotFoundError):  # another run that shares the folder has removed it
                unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)

    def _digest(self, step: Step, settings: dict[str, Any]) -> str:
        earlier = [self._digests[name] for name in step.after]
        facts = [self._input, step.function.__name__, earlier, step.arguments, settings]
        if settings.get("use_rep") is not None:
            points = representation(self._work, settings["use_rep"])
            facts += [points.fingerprint, str(points.dtype)]
        digest = hashlib.blake2b(repr(facts).encode(), digest_size=16)
        for name in Settings(**{x: settings[x] for x in _COLUMNS if x in settings}).columns():
            labels = pd.Categorical(series := column(self._work, name))
            digest.update(
                repr([str(series.dtype), labels.categories.tolist(), labels.ordered]).encode()
            )
            digest.update(labels.codes.tobytes())
        self._digests[step.name] = digest.hexdigest()
        return self._digests[step.name]

    def _save(self, path: Path, before: dict[str, set[Any]]) -> None:
        """Cells' names are left out: they are slow to store, and change no result."""
        new = {
            part: {
                key: x for key, x in getattr(self._work, part).items() if key not in before[part]
            }
            for part in _PARTS
        }
        tables = {key: x for key, x in new["obsm"].items() if isinstance(x, pd.DataFrame)}
        obs = {
            key: x.to_numpy() if isinstance(x.dtype, np.dtype) else x.array
            for key, x in new["obs"].items()
        }
        obsm = new["obsm"] | {key: (x.columns, is_mapped(x)) for key, x in tables.items()}
        with zipfile.ZipFile(path, "w") as archive:
            write_items(archive, {"obs": obs, "obsm": obsm, "uns": _renamed(new["uns"], None)})
            for key, table in tables.items():
                for place, series in enumerate(columns_of(table.to_numpy())):
                    write_array(archive, f"{key}/{place}.npy", series)

    def _restore(self, path: Path) -> bool:
        work = self._work
        try:
            with zipfile.ZipFile(path) as archive:
                found = read_items(archive)
                for key, value in found["obsm"].items():
                    if isinstance(value, tuple):
                        found["obsm"][key] = _read_table(archive, key, work.obs_names, *value)
        except FileNotFoundError, zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError:
            return False  # absent, or damaged
        for key, value in found["obs"].items():
            work.obs[key] = value
        work.obsm.update(found["obsm"])
        work.uns.update(_renamed(found["uns"], work.obs_names))
        return True


def _read_table(
    archive: zipfile.ZipFile, key: str, index: pd.Index, names: pd.Index, is_large: bool
) -> pd.DataFrame:
    dtype = read_array(archive, f"{key}/0.npy").dtype
    parts = (read_array(archive, f"{key}/{place}.npy")[:, None] for place in range(len(names)))
    whole = columns_on_disk(parts, len(index), dtype) if is_large else np.hstack(list(parts))
    return pd.DataFrame(whole, index, names, copy=False)


def _renamed(uns: dict[str, Any], names: pd.Index | None) -> dict[str, Any]:
    if not isinstance(graph := uns.get(HELD), Graph):
        return uns
    graph = copy(graph)
    assert graph.neighbors is not None
    graph.names, graph.neighbors = names, replace(graph.neighbors, names=names)
    return uns | {HELD: graph}
