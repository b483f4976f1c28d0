"""Estimates of each cell's expression that borrow from similar cells."""

from isotherm.denoise._counts import CountDenoiser
from isotherm.denoise._knn import knn_smooth
from isotherm.denoise._magic import MAGIC

__all__ = ["MAGIC", "CountDenoiser", "knn_smooth"]
