"""Workflows for one kind of instrument each. They load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from isotherm.applications import brain, cytometry, earth, eeg, solar

__all__ = ["brain", "cytometry", "earth", "eeg", "solar"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'isotherm.applications' has no attribute {name!r}")
    return import_module(f"isotherm.applications.{name}")


def __dir__() -> list[str]:
    return __all__
