"""The calculator's arguments, checked and made plain."""

from dataclasses import dataclass
from types import NoneType
from typing import Any, get_args

import numpy as np

from isotherm.core import check_integer, check_number

Widths = tuple[int, ...]

_MOST_LAYERS, _MOST = 50, 10**15
_RIVALS = ("widths", "n_layers"), ("tol", "reference")


@dataclass(frozen=True)
class Settings:
    """What `design_network` was asked; see there."""

    n_inputs: int
    n_outputs: int
    n_samples: int
    n_layers: tuple[int, ...] | None
    widths: Widths | None
    epochs: int
    batch_size: int
    input_dropout: float
    dropout: float
    n_unlabeled: int
    denoising: float
    tol: float | None
    reference: Widths | None
    reference_samples: int | None
    confidence: float | None
    n_runs: int
    min_width: int | None
    max_width: int
    max_parameters: int | None

    @classmethod
    def checked(cls, arguments: dict[str, Any]) -> Settings:
        """Check each argument, and then how they go together."""
        for one, other in _RIVALS:
            if arguments[one] is not None and arguments[other] is not None:
                raise ValueError(f"Give {one} or {other}, but not both.")
        return cls(**{name: _plain(name, value) for name, value in arguments.items()})

    def __post_init__(self) -> None:
        if self.reference_samples and self.reference is None:
            raise ValueError("reference_samples needs a reference: that network's hidden widths.")
        if self.n_runs > 1 and self.confidence is None:
            raise ValueError("n_runs needs a confidence, such as 0.95.")
        if self.min_width and self.min_width > self.max_width:
            raise ValueError(f"min_width is {self.min_width}, above max_width of {self.max_width}.")
        for name in "n_samples", "n_unlabeled", "reference_samples":
            if (n_rows := getattr(self, name)) and not self.steps(n_rows):
                raise ValueError(
                    f"{name} times epochs is {n_rows * self.epochs:,}, too few for one batch of "
                    f"{self.batch_size:,}. Lower batch_size."
                )

    def steps(self, n_rows: int) -> int:
        """How many steps of training these rows give."""
        return self.epochs * n_rows // self.batch_size

    def samples(self, n_steps: int) -> int:
        """The fewest rows that give so many steps."""
        return -(-n_steps * self.batch_size // self.epochs)


def _plain(name: str, value: Any) -> Any:
    """Python's own numbers, which neither overflow nor upset JSON."""
    if value is None and NoneType in get_args(Settings.__annotations__[name]):
        return None
    match name:
        case "widths" | "reference":
            if len(widths := _counts(name, value, _MOST)) >= _MOST_LAYERS:
                raise ValueError(
                    f"{name} makes {len(widths) + 1:,} layers, and the most is {_MOST_LAYERS}."
                )
            return widths
        case "n_layers":
            return tuple(sorted(set(_counts(name, value, _MOST_LAYERS)))) or None
        case "input_dropout" | "dropout" | "denoising" | "confidence":
            check_number(name, value, 0, 1)
            if value == 1:
                raise ValueError(f"{name} must be below 1.")
            return float(value)
        case "tol":
            check_number(name, value, 1e-30)
            return float(value)
    return _count(name, value, _MOST, low=int(name != "n_unlabeled"))


def _counts(name: str, values: Any, high: int) -> tuple[int, ...]:
    return tuple(_count(name, value, high) for value in np.array(values, object, ndmin=1))


def _count(name: str, value: Any, high: int, low: int = 1) -> int:
    check_integer(name, value, low)
    if value > high:
        raise ValueError(f"{name} must be at most {high:,}, not {value:,}.")
    return int(value)
