"""The main job as one function: counts in; a map, denoised genes and changed states out."""

from isotherm._settings import Settings
from isotherm.pipeline._recovery import recovery
from isotherm.pipeline._run import run
from isotherm.pipeline._summary import summarize
from isotherm.pipeline._tables import tables
from isotherm.pipeline._write import write

__all__ = ["Settings", "recovery", "run", "summarize", "tables", "write"]
