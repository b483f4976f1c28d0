"""Which channels of a cytometer measure markers, and the scale on which to compare them."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from isotherm.core import Matrix, Stream, as_matrix
from isotherm.counts._normalize import LARGEST_LOG

COMPENSATED = "compensated"
MARKER = "Marker"

_METAL = r"\d{2,3}[A-Z][a-z]?|[A-Z][a-z]?\d{2,3}"
_MASS_CHANNEL = re.compile(r"[A-Z][a-z]?\d{2,3}\)?D[id]$")
_METAL_IN_NAME = re.compile(
    rf"^(?:\d{{2,3}}[A-Z][a-z]?)(?:[-_ ]+|$)|\((?:{_METAL})\)(?:D[id])?$|^(?:{_METAL})(?:D[id])?$"
)
_KINDS = {
    "Time": r"^time\b",
    "Scatter": r"^(?:[a-z]{0,2}[fs]sc|[fs]s)(?![a-z])|scatter",
    "Instrument": (
        r"^(?:(?:event|cell)[_ ]?(?:length|num|#|count|id)|center|offset|width|residual|amplitude"
        r"|beaddist|doublet|pulse[_ ]?width|hdr-|file[_ ]?num|sample[_ ]?id|bc_|mahalanobis)"
    ),
    "Quality": (
        r"(?<![a-z])(?:beads?|eq|dna|bckg|background|barcode|bc|mcb|cisplatin|viability|viab|live"
        r"|dead|livedead|l/?d|zombie|intercalator|iridium|7-?aad|dapi|fv[sd]|empty|blank)(?![a-z])"
    ),
    "Derived": r"^(?:t-?sne|opt-?sne|umap|phate|flowsom|phenograph|cluster)",
}
_MASS_COFACTOR = 5.0
_FLOW_COFACTOR = 150 / 2**18  # of the range: the usual 150 on an 18-bit instrument


def describe_channels(
    channels: Sequence[str], stains: Sequence[str], ranges: Sequence[float]
) -> pd.DataFrame:
    """A row a channel, named by its marker: the `channel`, its `feature_types` and its `cofactor`.

    Markers are the channels that are not time, scatter, pulse shape, beads, DNA, viability or
    barcodes; nor the height or width of a pulse whose area is there too; nor, in a mass
    cytometer, an unstained metal. The cofactor is 5 for mass, and for flow 150 in a range of 2^18.

    Examples
    --------
    >>> describe_channels(["Time", "Er170Di", "Xe131Di"], ["", "170Er_CD3", "131Xe"], [1e6] * 3)
             channel feature_types  cofactor
    Time        Time          Time       5.0
    CD3      Er170Di        Marker       5.0
    Xe131Di  Xe131Di        Unused       5.0
    """
    channel = pd.Series([name.strip() for name in channels], dtype=object)
    stain = pd.Series([name.strip() for name in stains], dtype=object)
    is_metal = channel.map(_MASS_CHANNEL.search).notna()
    marker = stain.where(stain != "", channel)
    marker = marker.mask(is_metal, marker.map(lambda name: _METAL_IN_NAME.sub("", name)))
    kind = pd.Series(MARKER, channel.index, dtype=object)
    if (is_metal & (marker != "")).any():
        kind[is_metal & (marker == "")] = "Unused"
    kind[("Comp-" + channel).isin(channel)] = "Unused"  # FlowJo can export both
    detector = channel.str.replace(r"-[AHW]$", "", regex=True)
    kind[channel.str.endswith("-W") | _is_spare_pulse(channel, detector, stain)] = "Instrument"
    for name, pattern in reversed(_KINDS.items()):
        kind[(marker if name == "Quality" else channel).str.contains(pattern, case=False)] = name
    spans = np.asarray(ranges, float)[kind == MARKER]
    flow = float(f"{_FLOW_COFACTOR * np.median(spans):.3g}") if len(spans) else 1.0
    names = marker.where((marker != "") & kind.isin([MARKER, "Quality"]), channel)
    names = names.mask(names.duplicated(keep=False) & (names != channel), names + " " + channel)
    table = {"channel": channel, "feature_types": kind}
    table["cofactor"] = _MASS_COFACTOR if is_metal.any() else flow
    return pd.DataFrame(table).set_axis(pd.Index(names.tolist()))


def _is_spare_pulse(channel: pd.Series, detector: pd.Series, stain: pd.Series) -> pd.Series:
    """Height beside area; or area beside height, on analogue instruments that stain only that."""
    is_area, is_height = channel.str.endswith("-A"), channel.str.endswith("-H")
    spare_area = is_area & (stain == "") & detector.isin(detector[is_height & (stain != "")])
    return spare_area | (is_height & detector.isin(detector[is_area & ~spare_area]))


def is_cytometry(var: pd.DataFrame) -> bool:
    """Whether these features are channels that `describe_channels` described."""
    return {"channel", "feature_types", "cofactor"} <= set(var.columns)


def is_linear_signal(markers: Any) -> bool:
    """Whether markers are as the instrument gave them, and not already on a logarithmic scale."""
    return bool(as_matrix(markers).summary.highs.max() > LARGEST_LOG)


def arcsinh(X: Any, cofactor: Any) -> Any:
    """arcsinh(X / cofactor), for one cofactor or one a channel. Names are kept.

    Examples
    --------
    >>> arcsinh([[0.0, 5.0, -5.0]], 5).round(2).tolist()
    [[0.0, 0.88, -0.88]]
    """
    matrix = as_matrix(X)
    cofactors = np.asarray(pd.to_numeric(cofactor, errors="coerce"), matrix.dtype)
    if cofactors.shape not in ((), matrix.shape[1:]) or not (cofactors > 0).all():
        raise ValueError(f"cofactor must be a number above 0, or one a channel, not {cofactor!r}.")
    if isinstance(matrix, Stream) and not matrix.is_sparse:
        return matrix.revalued(partial(_arcsinh, cofactors)).named(
            matrix.row_names, matrix.column_names
        )
    return matrix.label(_arcsinh(cofactors, matrix))


def _arcsinh(cofactors: np.ndarray, block: Matrix) -> np.ndarray:
    return np.arcsinh(block.to_array() / cofactors)
