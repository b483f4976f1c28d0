"""What a run needs in memory, and how it keeps within what it may use."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from anndata import AnnData

from isotherm._annotated import column, values
from isotherm._settings import Settings
from isotherm.core import as_bytes, n_threads
from isotherm.io import bytes_in_memory

# Bytes, from the peaks that benchmarks/scale.py measures.
_FIXED, _PER_GENE, _PER_THREAD = 550e6, 4e3, 150e6
_PER_CELL, _PER_COMPONENT, _PER_NEIGHBOR, _PER_SAMPLE = 200, 4, 40, 32
_PER_CELL_AND_PANEL = 400
_FOR_THE_REPORT = 400e6
_COPIES, _LEAN_COPIES = 6, 2
_MOST_LOADED = 250e6  # beyond which a stream is as fast
_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class Budget:
    """The most memory that a run may use: by default, what is free, within its job's limit."""

    def __init__(self, memory: Any = None) -> None:
        self._is_given = memory is not None
        if self._is_given:
            self._limit = as_bytes("memory", memory)
        else:
            free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
            self._limit = min([free, *_job_limits()])

    @property
    def room(self) -> float:
        """The size up to which an input is worth loading."""
        return min(_MOST_LOADED, max(0, self._limit - _FIXED) / (2 * _COPIES))

    def holds(self, work: AnnData) -> bool:
        """Whether a run's values would leave most of the budget free."""
        return 8 * values(work, "X").summary.n_nonzero.sum() <= (self._limit - _FIXED) / 3

    def plan(self, adata: AnnData, settings: Settings, kind: str = "counts") -> tuple[int, bool]:
        """How many threads fit, and whether values in memory must be streamed to save copies."""
        n, held = adata.n_obs, bytes_in_memory(adata)
        labels = [column(adata, x).nunique() for x in (settings.condition, settings.sample) if x]
        per_cell = _PER_CELL + _PER_COMPONENT * min(settings.n_pca, adata.n_vars)
        per_cell += _PER_NEIGHBOR * max(32, 3 * (settings.knn or 0))
        per_cell += _PER_SAMPLE * min(max(labels, default=0), 5000)
        if kind != "counts" and settings.n_denoised:  # MAGIC chooses its steps on a second graph
            per_cell += per_cell // 3
        fixed = _FIXED + _PER_GENE * adata.n_vars + _LEAN_COPIES * held
        least = fixed + max(n * per_cell + _PER_THREAD, n * per_cell * 2 / 3 + _FOR_THE_REPORT)
        # The fixed parts are those of a sizeable run, so free memory is held only to the rest.
        if (least if self._is_given else n * per_cell) > self._limit:
            limit = "--memory allows" if self._is_given else "the memory that is free is"
            raise MemoryError(
                f"A run on {n:,} cells needs about {math.ceil(least / 1e8) / 10:,} GB, but {limit} "
                f"{self._limit / 1e9:,.1f} GB. Give it more, or pass fewer cells."
            )
        spare = self._limit - fixed - n * per_cell
        # Each thread denoises a panel of genes, at a time when the cells need only half as much.
        denoising = (spare + n * per_cell / 2) // (n * _PER_CELL_AND_PANEL)
        threads = int(max(1, min(n_threads(), spare // _PER_THREAD, denoising)))
        return threads, (_COPIES - _LEAN_COPIES) * held > spare - threads * _PER_THREAD


def _job_limits() -> Iterator[int]:
    """Those of Linux's control groups, by which containers and job schedulers cap memory."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        name, own = "memory.limit_in_bytes" if controller else "memory.max", Path(group.lstrip("/"))
        for level in (own, *own.parents):
            path = _GROUPS / controller / level / name
            if path.exists() and (limit := path.read_text().strip()).isdigit():
                yield int(limit)
