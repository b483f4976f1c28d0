"""Estimates of each cell's expression that borrow from similar cells."""

from isotherm.denoise._magic import MAGIC

__all__ = ["MAGIC"]
