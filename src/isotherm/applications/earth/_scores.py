"""Holding out blocks of ground, and scoring a model on them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from isotherm.applications.earth._scenes import Scene
from isotherm.core import RandomState, as_seed, check_integer, check_number
from isotherm.neural import Segmenter

type Block = tuple[int, slice, slice]
"""A scene's number, and rows and columns of it."""

_FEWEST_BLOCKS, _MOST_HELD_PIXELS, _CONTEXT = 8, 2**22, 32


def scores(truth: Any, predicted: Any) -> pd.DataFrame:
    """Each class's intersection over union, precision and recall, from counts over all pixels.

    Pixels that are negative in either are left out.

    Examples
    --------
    >>> scores([0, 0, 1, 1], [0, 1, 1, 1])["iou"].round(3).tolist()
    [0.5, 0.667]
    """
    if np.shape(truth) != np.shape(predicted):
        raise ValueError(f"The shapes differ: {np.shape(truth)} and {np.shape(predicted)}.")
    pairs = np.array([np.ravel(truth), np.ravel(predicted)], np.int64)
    truth, predicted = pairs[:, (pairs >= 0).all(axis=0)]
    size = pairs.max(initial=0) + 1
    true, called, hits = (
        pd.Series(np.bincount(own, minlength=size))
        for own in (truth, predicted, truth[truth == predicted])
    )
    table = {
        "iou": hits / (true + called - hits),
        "precision": hits / called,
        "recall": hits / true,
    }
    return pd.DataFrame(table | {"pixels": true})[true + called > 0].rename_axis("class")


def held_out_blocks(
    scenes: Sequence[Scene],
    labels: Sequence[np.ndarray],
    share: float = 0.25,
    block: int | None = None,
    random_state: RandomState = 0,
) -> list[Block]:
    """Choose squares of ground for testing, spread from those poor in the rarest class to the rich.

    Their side is `block` pixels: by default 128, or less where that gives under eight. Scenes of
    one place hold out the same ground.
    """
    check_number("test_share", share, 0, 0.5)
    check_integer("block", block, 8, also=[None])
    if not share:
        return []
    for side in [block] if block else [128, 64, 32, 16]:
        if len(places := _labelled_ground(scenes, labels, side)) >= _FEWEST_BLOCKS:
            break
    else:
        raise ValueError(
            f"The labels cover {len(places)} blocks of {side} pixels, and holding some out takes "
            f"{_FEWEST_BLOCKS}. Pass a smaller --block, or --test-share 0 to go without scores."
        )
    counts = (
        pd.DataFrame(pd.Series(_pixels(labels, own)).value_counts() for own in places)
        .drop(columns=-1, errors="ignore")
        .fillna(0)
        .reset_index(drop=True)
    )
    rng, totals = np.random.default_rng(as_seed(random_state)), counts.sum()
    # Training cannot spare a block that has most of a class.
    free = counts[(counts <= totals / 2).all(axis=1)]
    order = free.index[np.lexsort([rng.random(len(free)), free[totals.idxmin()]])]
    most = _MOST_HELD_PIXELS // (side**2 * max(map(len, places)))
    n = min(len(order), max(1, min(round(share * len(places)), most)))
    picks = ((np.arange(n) + rng.random()) * len(order) / max(n, 1)).astype(int)
    return [own for pick in order[picks] for own in places[pick]]


def without(labels: Sequence[np.ndarray], held: Iterable[Block]) -> list[np.ndarray]:
    """Copies of the labels, with those of the blocks removed."""
    kept = [own.astype(np.int16) for own in labels]
    for number, rows, columns in held:
        kept[number][rows, columns] = -1
    return kept


def modality_table(
    model: Segmenter, scenes: Sequence[Scene], labels: Sequence[np.ndarray], held: Sequence[Block]
) -> pd.DataFrame:
    """The `scores` on the blocks, for every subset of the model's modalities."""
    names, tables = list(model.bands_), {}
    subsets = [own for n in range(len(names), 0, -1) for own in combinations(names, n)]
    found = defaultdict(list)
    for number, rows, columns in held:
        wider = [
            slice(max(0, own.start - _CONTEXT), own.stop + _CONTEXT) for own in (rows, columns)
        ]
        top, left = rows.start - wider[0].start, columns.start - wider[1].start
        truth = labels[number][rows, columns]
        part = {name: own[:, *wider] for name, own in scenes[number].items() if name in names}
        for subset in subsets:
            if given := {name: part[name] for name in subset if name in part}:
                predicted = model.predict(given, check_units=False)[top:, left:][
                    : len(truth), : truth.shape[1]
                ]
                found[subset].append([truth.ravel(), predicted.ravel()])
    for subset in filter(found.get, subsets):
        tables[" + ".join(subset)] = scores(*np.hstack(found[subset]))
    return pd.concat(tables, names=["modalities"])


def _pixels(labels: Sequence[np.ndarray], blocks: Iterable[Block]) -> np.ndarray:
    return np.concatenate(
        [labels[number][rows, columns].ravel() for number, rows, columns in blocks]
    )


def _labelled_ground(
    scenes: Sequence[Scene], labels: Sequence[np.ndarray], side: int
) -> list[list[Block]]:
    """Squares with labels, on a lattice that all scenes in a coordinate system share."""
    places, firsts = defaultdict(list), dict[str, Any]()
    for number, (scene, own) in enumerate(zip(scenes, labels, strict=True)):
        system, transform = str(scene.grid.crs), scene.grid.transform
        corner = ~firsts.setdefault(system, transform) @ (transform.c, transform.f)
        spans = [
            {
                (start + shift) // side: slice(max(0, start), min(size, start + side))
                for start in range(-(shift % side), size, side)
            }
            for shift, size in zip(map(round, corner[::-1]), own.shape, strict=True)
        ]
        for (i, rows), (j, columns) in product(*(own.items() for own in spans)):
            if own[rows, columns].max() >= 0:
                places[system, i, j].append((number, rows, columns))
    return list(places.values())
