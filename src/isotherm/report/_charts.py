"""The page's charts, which are `pl`'s, as SVG images."""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib as mpl
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from isotherm import pl
from isotherm._annotated import column
from isotherm.report._genes import shown_denoiser

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "isotherm",
    "font.size": 9.5,
    "text.color": "#1d2733",
    "axes.labelcolor": "#55616e",
    "axes.edgecolor": "#aab3bc",
    "xtick.color": "#55616e",
    "ytick.color": "#55616e",
}
MOST_SAMPLES, _MOST_CONDITIONS = 100, 8


def diagnostics(result: AnnData) -> dict[str, str]:
    """Those of the charts `time`, `error` and `samples` that the run has."""
    params, charts = result.uns["run"]["params"], {}
    if len(result.uns["phate"]["t_search"]):
        charts["time"] = _image(partial(pl.diffusion_time, result))
    key = shown_denoiser(result)
    if key and ("error" in result.uns[key] or len(result.uns[key].get("t_search", ()))):
        charts["error"] = _image(partial(pl.denoising_error, result, key=key))
    by = params["sample"] or ("input" if "input" in result.obs else params["condition"])
    if by is not None and (n_rows := column(result, by).nunique()) <= MOST_SAMPLES:
        condition = params["condition"]
        is_few = condition is not None and column(result, condition).nunique() <= _MOST_CONDITIONS
        draw = partial(pl.cells_per_sample, result, by, condition if is_few else None)
        charts["samples"] = _image(draw, max(2.6, 0.7 + 0.19 * n_rows))
    return charts


def region_shares(result: AnnData, is_inside: pd.Series) -> str:
    """The share of each sample's cells that lies in a region."""
    params = result.uns["run"]["params"]
    labels = {name: column(result, params[name]) for name in ("sample", "condition")}
    if (n_levels := labels["condition"].nunique()) > _MOST_CONDITIONS:
        labels["condition"], n_levels = _bands(labels["condition"]), _MOST_CONDITIONS
    region = pd.Categorical.from_codes(is_inside.to_numpy(int) - 1, [""])
    cells = AnnData(obs=pd.DataFrame(labels).assign(region=region))

    def draw(ax: Axes) -> None:
        pl.proportions(cells, "region", "sample", "condition", ax=ax).set_ylabel("")

    return _image(draw, 0.8 + 0.33 * n_levels)


def _bands(condition: pd.Series) -> pd.Series:
    """A dose or an age in a few ranges. Other labels stay as they are."""
    is_numeric = pd.api.types.is_numeric_dtype(condition)
    return pd.qcut(condition, 4, duplicates="drop") if is_numeric else condition


def _image(draw: Callable[..., object], height: float = 2.6) -> str:
    """An image can run no script, whatever its labels say."""
    with mpl.rc_context(_STYLE):
        figure, content = Figure((4.8, height), layout="constrained"), io.BytesIO()
        draw(ax=figure.add_subplot())
        figure.savefig(content, format="svg", metadata={"Date": None}, transparent=True)
    printable = content.getvalue().translate(None, bytes(set(range(32)) - {9, 10, 13}))
    return "data:image/svg+xml;base64," + base64.b64encode(printable).decode()
