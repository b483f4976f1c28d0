"""Information measures."""

from isotherm.information._dremi import DREMI, dremi

__all__ = ["DREMI", "dremi"]
