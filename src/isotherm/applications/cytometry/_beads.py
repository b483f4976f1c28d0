"""Bead normalisation (Finck et al. 2013), with a gate that needs no one to draw it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.cytometry._drift import Drift, join_runs, raw_counts, unbroken_clock
from isotherm.core import check_integer, check_number, examples

BEAD_MASSES = ((140, 151, 153, 165, 175), (139, 141, 159, 169, 175))
"""EQ four-element beads, and the older beads of Finck et al."""

DNA_MASSES = (191, 193)
_MASS = re.compile(r"(?:^|\()(?:[A-Z][a-z]?|BCKG)(\d{2,3})(?:\)?D[id]\)?|\))?$")
_FEWEST_BEADS = 20
_DIMMEST = np.arcsinh(10 / 5)


@dataclass(frozen=True, eq=False)
class Beads:
    """The beads of a run.

    Attributes
    ----------
    mask
        Which events are single beads.
    counts
        Those events, in the bead channels.
    near
        Which events to drop with them: doublets of a bead with a bead or a cell as well.
    """

    mask: np.ndarray
    counts: pd.DataFrame
    near: np.ndarray

    def __repr__(self) -> str:
        return f"{len(self.counts):,} beads in {', '.join(map(str, self.counts.columns))}"


def masses_of(channels: Sequence[Any] | pd.Index) -> np.ndarray:
    """The mass in each name such as "Ce140Di" or "CD4(Nd145)Dd", or else 0."""
    found = (_MASS.search(str(name).strip()) for name in channels)
    masses = np.array([int(match[1]) if match else 0 for match in found])
    return masses * ((masses >= 75) & (masses <= 209))  # the detector's range: Ki67 is no metal


def find_beads(
    X: Any, masses: Sequence[int] | None = None, *, mask: Any = None, distance: float = 5
) -> Beads | None:
    """Gate the beads: a population apart, bright in every bead channel and low in DNA.

    Parameters
    ----------
    X
        Raw counts, with channels named as the instrument names them, such as "Ce140Di".
    masses
        The beads' masses. By default each set in `BEAD_MASSES` is tried.
    mask
        A gate of your own.
    distance
        Events within this Mahalanobis distance of the beads, in the bead channels, are `near`.

    Returns
    -------
    The beads, or None if the run has none.
    """
    check_number("distance", distance)
    counts, channels = raw_counts(X)
    present = masses_of(channels).tolist()
    if masses is not None and (absent := [mass for mass in masses if mass not in present]):
        raise ValueError(f"No channel has the bead mass {examples(absent)}.")
    if mask is not None:
        mask = np.asarray(mask)
        if mask.dtype != bool or mask.shape != (len(counts),) or mask.sum() < _FEWEST_BEADS:
            raise ValueError(
                f"mask must be True or False for each of {len(counts):,} events, and mark at "
                f"least {_FEWEST_BEADS}."
            )
    dna = counts[:, np.isin(present, DNA_MASSES)].sum(axis=1)
    for wanted in BEAD_MASSES if masses is None else [masses]:
        if not set(wanted) <= set(present):
            continue
        columns = [present.index(mass) for mass in wanted]
        scaled = np.arcsinh(counts[:, columns] / 5)
        gate = _gate(scaled, dna) if mask is None else mask
        if gate.sum() >= _FEWEST_BEADS:
            table = pd.DataFrame(counts[gate][:, columns].astype(float), columns=channels[columns])
            return Beads(gate, table, gate | _is_near(scaled, gate, distance))
    return None


def _gate(scaled: np.ndarray, dna: np.ndarray) -> np.ndarray:
    """Descend from the brightest events to their mode, which finds beads however rare they are."""
    dimmest, nothing = scaled.min(axis=1), np.zeros(len(scaled), bool)
    ranked, n, n_before = np.sort(dimmest), min(_FEWEST_BEADS, len(scaled)), 0
    while n > n_before:
        mode = ranked[-(n // 2 + 1)]
        n_before, n = n, len(ranked) - int(ranked.searchsorted(mode - 1))
    bright = dimmest > mode / 2
    if mode < _DIMMEST or ((dimmest > mode / 3) & ~bright).sum() > bright.sum():
        return nothing  # only the tail of the cells
    gate = bright.copy()
    if (~bright).sum() >= _FEWEST_BEADS:
        gate &= dna < max(np.quantile(dna[~bright], 0.75) / 4, 50)
    if gate.sum() < max(_FEWEST_BEADS, bright.sum() / 5):
        return nothing
    offsets = np.abs(scaled[gate] - np.median(scaled[gate], axis=0))
    gate[gate] = (offsets <= 5 * 1.4826 * np.median(offsets, axis=0)).all(axis=1)
    return gate


def _is_near(scaled: np.ndarray, gate: np.ndarray, distance: float) -> np.ndarray:
    """Close to the beads, or as bright in all their channels, as when a cell adds to one."""
    beads = scaled[gate]
    offsets = scaled - beads.mean(axis=0)
    inverse = np.linalg.inv(np.atleast_2d(np.cov(beads.T)) + 1e-6 * np.eye(beads.shape[1]))
    is_close = np.einsum("ij,ij->i", offsets @ inverse, offsets) <= distance**2
    # Dim beads are spread so widely that cells would be within the distance too.
    is_lit = (scaled >= beads.min(axis=0) / 2).all(axis=1)
    return (is_close & is_lit) | (scaled >= np.quantile(beads, 0.01, axis=0)).all(axis=1)


def bead_baseline(beads: Sequence[Beads]) -> pd.Series:
    """The median of each bead mass over the beads of all these runs."""
    tables = [own.counts.set_axis(masses_of(own.counts.columns), axis=1) for own in beads]
    if len(sets := {tuple(sorted(table.columns)) for table in tables}) != 1:
        raise ValueError(f"A baseline takes one kind of bead, not masses {examples(sorted(sets))}.")
    return pd.concat(tables).median().rename_axis("mass")


def bead_drift(
    X: Any, time: Any, beads: Beads | None = None, baseline: Any = None, *, window: int = 201
) -> Drift:
    """Find the one gain for all channels that holds the beads at a baseline.

    Parameters
    ----------
    X
        Raw counts, with channels named as the instrument names them.
    time
        When each event was acquired.
    beads
        From `find_beads`, which is called by default.
    baseline
        The count to aim for at each mass, from `bead_baseline`. By default this run's own.
    window
        The number of beads in the running median.
    """
    check_integer("window", window)
    counts, channels = raw_counts(X)
    clock, runs = unbroken_clock(time, len(counts))
    if (beads := beads or find_beads(X)) is None:
        raise ValueError(
            f"No beads were found, at masses {' or '.join(map(str, BEAD_MASSES))}. Name their "
            "masses, or find the drift from the cells."
        )
    masses = masses_of(beads.counts.columns).tolist()
    aims = pd.Series(bead_baseline([beads]) if baseline is None else baseline, dtype=float)
    if not (aims.reindex(masses) > 0).all():
        raise ValueError(f"The baseline needs a count above 0 at each of the masses {masses}.")
    rows, curves = np.flatnonzero(beads.mask), []
    for run in runs:
        inside = (run.start <= rows) & (rows < run.stop)
        if not inside.any():
            raise ValueError(
                f"The clock was reset, and the run from event {run.start + 1:,} has no beads."
            )
        series = beads.counts[inside].set_axis(clock[rows[inside]]).sort_index(kind="stable")
        span = window if len(series) >= window else 2 * len(series) + 1
        smooth = series.rolling(span, min_periods=1, center=True).median()
        factor = smooth @ aims[masses].to_numpy() / (smooth**2).sum(axis=1)
        gain = 1 / factor.groupby(level=0).mean()
        curves.append(pd.DataFrame(np.outer(gain, np.ones(len(channels))), gain.index, channels))
    return Drift(join_runs(curves, clock, runs), clock, runs, pd.Series("beads", channels))
