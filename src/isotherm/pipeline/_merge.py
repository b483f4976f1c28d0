"""A run's results joined to its input, with nothing of the user's lost and nothing stale kept."""

from itertools import count
from typing import Any

import numpy as np
from anndata import AnnData

from isotherm._annotated import NORMALIZED, VARIABLE, is_ours, record
from isotherm._settings import Settings


def merge(
    adata: AnnData, work: AnnData, kept: np.ndarray, settings: Settings
) -> tuple[AnnData, dict[str, Any]]:
    """The passing cells with their results, and the keys that were `written` and `moved`."""
    result = adata[kept].to_memory(copy=True) if adata.isbacked else adata[kept].copy()
    stale = adata.uns["run"].get("written", {}) if is_ours(adata, "run") else {}
    # The normalised values would double the file, so only their recipe is kept.
    recipe = {"layer": settings.layer or "X", "target_sum": None}
    record(work, NORMALIZED, recipe, is_root=NORMALIZED in work.layers, is_stored=False)
    work.uns["run"] = {}
    borrowed = {
        "obs": settings.columns(),
        "obsm": [settings.use_rep],
        "var": adata.var.columns.difference(["qc_passed", VARIABLE, f"{VARIABLE}_rank"]),
    }
    written, moved = {}, []
    for attribute in ("obs", "var", "obsm", "obsp", "uns"):
        old, new = getattr(result, attribute), getattr(work, attribute)
        theirs = borrowed.get(attribute, ())
        for key in set(stale.get(attribute, ())).intersection(old).difference(theirs):
            del old[key]
        keys = [key for key in new if key not in theirs]
        for key in keys:
            if key in old:
                spare = next(name for n in count(1) if (name := key + "_input" * n) not in old)
                old[spare] = old[key]
                moved.append(f"{attribute}[{key!r}] is now {attribute}[{spare!r}]")
            old[key] = new[key]
        written[attribute] = np.array(keys, dtype=object)
    return result, {"written": written, "moved": np.array(moved, dtype=object)}
