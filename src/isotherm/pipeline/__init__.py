"""The main job as one function: counts in; a map, denoised genes and changed states out."""

from isotherm._settings import Settings
from isotherm.pipeline._atlas import Atlas
from isotherm.pipeline._budget import Budget
from isotherm.pipeline._cluster import connect
from isotherm.pipeline._intervene import InterventionStudy
from isotherm.pipeline._permute import VoxelTest
from isotherm.pipeline._recovery import recovery
from isotherm.pipeline._run import run
from isotherm.pipeline._sheet import design_from_sheet
from isotherm.pipeline._summary import summarize, summarize_placed
from isotherm.pipeline._tables import tables
from isotherm.pipeline._write import write, write_placed

__all__ = [
    "Atlas",
    "Budget",
    "InterventionStudy",
    "LakeStudy",
    "SceneTraining",
    "Settings",
    "VoxelTest",
    "connect",
    "design_from_sheet",
    "recovery",
    "run",
    "summarize",
    "summarize_placed",
    "tables",
    "write",
    "write_placed",
    "write_segmented",
]
from isotherm.pipeline._brain import *  # noqa: F403
from isotherm.pipeline._cytometry import *  # noqa: F403
from isotherm.pipeline._eeg import *  # noqa: F403
from isotherm.pipeline._lakes import LakeStudy
from isotherm.pipeline._segment import SceneTraining, write_segmented
from isotherm.pipeline._solar import *  # noqa: F403
