"""A run's results joined to its input, with nothing of the user's lost and nothing stale kept."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from anndata import AnnData

from isotherm._annotated import ARCSINH, NORMALIZED, VARIABLE, column, is_ours, record
from isotherm._settings import Settings
from isotherm.io import spare_key, subset

_ATTRIBUTES = ("obs", "var", "obsm", "obsp", "layers", "uns")


def merge(
    adata: AnnData, work: AnnData, kept: np.ndarray, settings: Settings
) -> tuple[AnnData, dict[str, Any]]:
    """The passing cells with their results, and the keys that were `written` and `moved`."""
    result = subset(adata, kept)
    stale = adata.uns["run"].get("written", {}) if is_ours(adata, "run") else {}
    # The normalised values would double the file, so only their recipe is kept.
    totals = "qc_total_counts"
    recipe = {"layer": settings.layer or "X", "target_sum": float(column(work, totals).median())}
    if ARCSINH in work.uns:
        recipe["layer"], work.layers[ARCSINH] = ARCSINH, work.X
    record(work, NORMALIZED, recipe, is_root=NORMALIZED in work.uns, is_stored=False, totals=totals)
    work.uns["run"] = {}
    borrowed: dict[str, Any] = {
        "obs": settings.columns(),
        "obsm": [settings.use_rep],
        "layers": [NORMALIZED, settings.layer],
        "var": work.var.columns.difference(["qc_passed", VARIABLE, f"{VARIABLE}_rank"]),
    }
    for attribute, keys in stale.items():
        old = getattr(result, attribute)
        for key in set(keys).intersection(old).difference(borrowed.get(attribute, ())):
            del old[key]
    written, moved = add_keys(result, work, borrowed)
    return result, {"written": written, "moved": moved}


def add_keys(
    result: AnnData, work: AnnData, skipped: Mapping[str, Collection[Any]]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Copy keys over, moving aside any of the same name. Returns the keys, and the moves."""
    written, moved = {}, []
    for attribute in _ATTRIBUTES:
        old, new = getattr(result, attribute), getattr(work, attribute)
        keys = [key for key in new if key is not None and key not in skipped.get(attribute, ())]
        for key in keys:
            if key in old:
                old[spare := spare_key(key, old)] = old[key]
                moved.append(f"{attribute}[{key!r}] is now {attribute}[{spare!r}]")
            old[key] = new[key]
        written[attribute] = np.array(keys, dtype=object)
    return written, np.array(moved, dtype=object)
