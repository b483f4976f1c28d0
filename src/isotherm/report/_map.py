"""What the interactive map can show, packed to fit a budget of bytes."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from anndata import AnnData

from isotherm import pl
from isotherm._annotated import (
    column,
    lookup,
)
from isotherm.report._contrasts import tested
from isotherm.report._genes import denoised_genes, describe_genes, gene_layers
from isotherm.report._packing import Layer, pack, size, usual_range, within

_FEWEST_CELLS, _MOST_CELLS = 10_000, 50_000
_BYTES_PER_VALUE = 0.9  # of a denoised gene, compressed and as text
_MOST_LEVELS, _LONGEST_LEVEL = 300, 120
_FINE_STEPS = 2**16 - 2
_PATH = re.compile(r"^(~?/|[A-Za-z]:\\|\\\\)\w|[/\\].*(\.\w{2,7}|[/\\]outs)$")
_SMALLEST_Q = 1e-10
_QUALITY = {
    "qc_total_counts": "Total counts",
    "qc_n_genes": "Genes detected",
    "qc_mito_share": "Mitochondrial share",
}


def map_data(result: AnnData, featured: Sequence[str], budget: int) -> dict[str, Any]:
    """Positions, colourings and genes. `featured` genes come first among the measured ones."""
    denoised = denoised_genes(result)
    affordable = 0.9 * budget / (_BYTES_PER_VALUE * (denoised.shape[1] + len(featured) / 2 + 40))
    cells = _sample(result, int(np.clip(affordable, _FEWEST_CELLS, _MOST_CELLS)))
    points = lookup(result, "obsm", "X_phate")[cells]
    span = np.ptp(points, axis=0).max() or 1
    x, y = np.rint((points - points.min(axis=0)) / span * _FINE_STEPS).astype("<u2").T
    scales = {
        name: _hex(mpl.colormaps[name](np.linspace(0, 1, 65)))
        for name in ("viridis", "coolwarm", "RdBu_r", "magma_r")
    }
    data: dict[str, Any] = {"n": len(cells), "x": pack(x), "y": pack(y), "scales": scales}
    data |= {"first": _first(result), "about": describe_genes(result)}
    budget -= size(data)
    data["layers"] = within(_colorings(result, cells), budget // 3)
    genes = gene_layers(result, cells, featured)
    return data | {"genes": within(genes, budget - size(data["layers"]))}


def _first(result: AnnData) -> str:
    """The colouring that best shows what was found."""
    written = result.uns["run"]["written"]["uns"]
    if "abundance" in written:
        called = np.flatnonzero(result.uns["abundance"]["contrasts"]["n_called"])
        return f"change {called[0]}" if len(called) else "cluster"
    return (
        f"likelihood {result.uns['meld']['n_cells'].index[-1]}" if "meld" in written else "cluster"
    )


def _sample(result: AnnData, n_cells: int) -> np.ndarray:
    """Random cells, with near ones together, which makes their values compress well."""
    cells = np.random.default_rng(0).permutation(result.n_obs)[:n_cells]
    x, y = lookup(result, "obsm", "X_phate")[cells].T
    strips = x.argsort().argsort() // 300
    return cells[np.lexsort((y, strips, column(result, "phate_cluster").cat.codes.iloc[cells]))]


def _colorings(result: AnnData, cells: np.ndarray) -> Iterator[Layer]:
    run = result.uns["run"]
    params, written = run["params"], run["written"]

    def named(key: str, name: str, group: str, about: str = "") -> Layer:
        return {"key": key, "name": name, "group": group, "about": about}

    about = "Groups of similar cells, numbered from the largest."
    clusters = _labels(column(result, "phate_cluster"), cells)
    yield named("cluster", "Cluster", "Structure", about) | clusters
    for place, test in enumerate(tested(result)):
        _, changes, is_called = pl.contrast_of(result, "abundance", test["contrast"])
        changes, key, title = changes * test["span"], test["key"], test["title"]
        limit = float(changes[is_called].abs().quantile(0.95)) if is_called.any() else 1
        about = (
            "log2 fold change in relative abundance: +1 is twice as common, -1 half as common. "
            "Grey cells were not called."
        )
        yield named(f"change {place}", f"Fold change: {title}", "Test", about) | _numbers(
            changes.where(is_called).iloc[cells], "RdBu_r", (-limit, limit)
        )
        about = (
            f"Smaller is stronger evidence of a change. Cells under {params['fdr']:g} are called."
        )
        logs = -np.log10(column(result, f"{key}_qvalue").iloc[cells].clip(lower=_SMALLEST_Q))
        yield (
            named(f"q {place}", f"q-value: {title}", "Test", about)
            | _numbers(logs, "magma_r", (0, max(2, np.ceil(logs.max()))))
            | {"isLog": True}
        )
        if (regions := column(result, f"{key}_region")).notna().any():
            about = "Connected groups of called cells that changed in one direction."
            name = f"Regions: {title}"
            yield named(f"region {place}", name, "Test", about) | _labels(regions, cells)
    if "meld" in written["uns"]:
        table = lookup(result, "obsm", "meld_likelihood")
        even = 1 / table.shape[1]
        for level, (_, shares) in zip(
            result.uns["meld"]["n_cells"].index, table.items(), strict=True
        ):
            about = (
                f"How typical each cell's state is of {level}, allowing for the number of cells in "
                f"each condition. {even:.2g} is no preference. This is no test."
            )
            layer = _numbers(shares.iloc[cells], "coolwarm", (0, 1)) | {"center": even}
            yield (
                named(f"likelihood {level}", f"Likelihood of {level}", "Conditions", about) | layer
            )
    design = [params[name] for name in ("condition", "sample", "pair", "batch") if params[name]]
    own = [key for key in map(str, result.obs) if key not in written["obs"]]
    for key in dict.fromkeys([*design, *own]):
        if coloring := _any_column(column(result, key), cells, is_label=key in design[1:]):
            yield named(f"obs {key}", str(key), "Your labels") | coloring
    for key, name in _QUALITY.items() if run["values"] in ("counts", "abundances") else ():
        if column(result, key).any():
            yield named(key, name, "Quality") | _numbers(column(result, key).iloc[cells], "viridis")


def _any_column(series: pd.Series, cells: np.ndarray, is_label: bool) -> Layer | None:
    n_levels = series.nunique()
    is_whole = pd.api.types.is_integer_dtype(series) or pd.api.types.is_bool_dtype(series)
    if pd.api.types.is_numeric_dtype(series) and not is_label and not (is_whole and n_levels <= 16):
        return _numbers(series.iloc[cells], "viridis") if n_levels else None
    is_usable = 0 < n_levels <= min(_MOST_LEVELS, max(2, len(series) / 2))
    has_paths = is_usable and any(_PATH.search(str(level)) for level in series.unique())
    return _labels(series, cells) if is_usable and not has_paths else None


def _labels(series: pd.Series, cells: np.ndarray) -> Layer:
    labels = pd.Categorical(series).remove_unused_categories()
    n = len(labels.categories)
    return {
        "levels": [str(level)[:_LONGEST_LEVEL] for level in labels.categories],
        "sizes": np.bincount(labels.codes + np.intp(1), minlength=n + 1)[1:].tolist(),
        "colors": _hex(pl.label_colors(n)[:-1]),
        "data": pack(labels.codes[cells].astype("<u2")),
    }


def _numbers(series: pd.Series, scale: str, limits: tuple[float, float] | None = None) -> Layer:
    """Values in fine steps over their whole range. `limits` are those of the colours."""
    numbers = np.ma.masked_invalid(series.to_numpy(float, na_value=np.nan))
    present = numbers.compressed() if numbers.count() else np.zeros(1)
    low, high = present.min(), present.max()
    codes = np.ma.filled(
        np.rint((numbers - low) / (high - low or 1) * _FINE_STEPS), _FINE_STEPS + 1
    )
    limits = limits or usual_range(present)
    return {
        "scale": scale,
        "range": [low, high],
        "limits": list(map(float, limits)),
        "steps": _FINE_STEPS,
        "data": pack(codes.astype("<u2")),
    }


def _hex(colors: np.ndarray) -> list[str]:
    return [mpl.colors.to_hex(color) for color in colors]
