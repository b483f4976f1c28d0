"""Values a cell as short text, and how much of the page they take."""

import base64
import json
import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

Layer = dict[str, Any]


def pack(codes: np.ndarray) -> str:
    """Compressed, in base 64."""
    packer = zlib.compressobj(strategy=zlib.Z_RLE)  # several times faster, and as small on noise
    return base64.b64encode(packer.compress(codes.tobytes()) + packer.flush()).decode()


def size(value: Any) -> int:
    """The bytes that a value takes in the page, where characters that HTML reads are escaped."""
    text = json.dumps(value)
    return len(text) + 5 * sum(map(text.count, "<>&'")) + 2


def within(layers: Iterable[Layer], budget: int) -> list[Layer]:
    """The first layers, as many as fit."""
    kept = []
    for layer in layers:
        if (budget := budget - size(layer)) < 0:
            break
        kept.append(layer)
    return kept


def usual_range(numbers: np.ndarray) -> tuple[float, float]:
    """Without the few extreme cells that would wash out the rest, unless only they have a value."""
    cut = len(numbers) // 200
    low, high = np.sort(numbers)[[cut, -1 - cut]]
    return float(low), float(high if high > low else numbers.max())
