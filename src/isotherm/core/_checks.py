"""Checks on settings, with errors in the user's terms."""

import math
import re
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib import import_module
from numbers import Integral, Real
from typing import Any

import numpy as np
import psutil

RandomState = int | np.random.Generator | np.random.RandomState | None


def _is_one_of(value: Any, options: Collection[Any]) -> bool:
    return (value is None or isinstance(value, str | bool | np.bool_)) and value in options


def _alternatives(options: Collection[Any]) -> str:
    return "".join(f", or {option!r}" for option in options)


def check_integer(name: str, value: Any, low: int = 1, *, also: Collection[Any] = ()) -> None:
    """Require an integer of at least `low`, or one of the words in `also`."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (_is_one_of(value, also) or (is_integer and value >= low)):
        raise ValueError(
            f"{name} must be an integer of at least {low}{_alternatives(also)}, not {value!r}."
        )


def check_number(
    name: str,
    value: Any,
    low: float = 0,
    high: float = math.inf,
    *,
    exclusive: bool = False,
    also: Collection[Any] = (),
) -> None:
    """Require a finite number from `low` (left out if `exclusive`) to `high`."""
    if _is_one_of(value, also):
        return
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and low <= number <= high) or (exclusive and number == low):
        span = f"above {low}" if exclusive else f"of at least {low}"
        span += f" and at most {high}" if high < math.inf else ""
        raise ValueError(f"{name} must be a number {span}{_alternatives(also)}, not {value!r}.")


def check_choice(name: str, value: Any, options: Collection[Any]) -> None:
    """Require one of a few words."""
    if not _is_one_of(value, options):
        raise ValueError(f"{name} must be one of {examples(options, 30)}, not {value!r}.")


def check_memory(n_bytes: float, what: str, way_out: str) -> None:
    """Refuse work that cannot fit, before it starts."""
    available = psutil.virtual_memory().available
    if n_bytes > available:
        raise MemoryError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB, but {available / 1e9:,.1f} GB is free. "
            + way_out
        )


def extra(module: str, name: str) -> Any:
    """Import a module that comes with one of the extras."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise ImportError(f"This needs {module}: pip install 'isotherm[{name}]'") from None


def check_sparse(X: Any, name: str) -> None:
    """Refuse compressed rows or columns that point outside themselves, which would crash."""
    if getattr(X, "format", None) in ("csr", "csc"):
        largest = X.indices.view(f"u{X.indices.itemsize}").max(initial=0)
        if (X.nnz and largest >= X.shape[X.format == "csr"]) or (np.diff(X.indptr) < 0).any():
            raise ValueError(f"{name} is damaged: its indices point outside it.")


def as_bytes(name: str, size: Any) -> float:
    """A number of bytes, or text such as "4GB" or "512 MiB"."""
    if not isinstance(size, str):
        check_number(name, size)
        return float(size)
    if not (found := re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgt])(i?)b?\s*", size.lower())):
        raise ValueError(f"{name} must be a size with a unit, such as 4GB or 500MB, not {size!r}.")
    return float(found[1]) * (1024 if found[3] else 1000) ** (1 + "kmgt".index(found[2]))


def as_seed(random_state: RandomState) -> int:
    """One integer from which every stage seeds its own generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    check_integer("random_state", random_state, 0)
    return int(random_state)


def examples(items: Iterable[Any], limit: int = 5) -> str:
    """The first few items, for a message."""
    plain = [item.item() if isinstance(item, np.generic) else item for item in items]
    more = f" and {len(plain) - limit:,} more" if len(plain) > limit else ""
    return ", ".join(map(repr, plain[:limit])) + more


def suggest(name: Any, known: Iterable[Any]) -> str:
    """A sentence that offers the nearest spelling, or else lists what there is."""
    by_case = {str(option).casefold(): option for option in known if option is not None}
    if close := get_close_matches(str(name).casefold(), by_case, n=1):
        return f"Did you mean {by_case[close[0]]!r}?"
    return f"Available: {examples(by_case.values(), 10) or 'none'}."
