from ._atlas import Atlas
from ._brain import Cohort, segment_lesions, train_lesions
from ._budget import Budget
from ._cluster import connect
from ._cytometry import EventDriftStudy, ImageDriftStudy, drift_inputs
from ._eeg import OscillationStudy
from ._intervene import InterventionStudy
from ._lakes import LakeStudy
from ._permute import VoxelTest
from ._recovery import recovery
from ._run import Settings, run
from ._segment import SceneTraining, write_segmented
from ._sheet import design_from_sheet
from ._solar import SunspotStudy
from ._summary import summarize, summarize_placed
from ._tables import tables
from ._write import write, write_placed

__all__ = [
    "Atlas",
    "Budget",
    "Cohort",
    "EventDriftStudy",
    "ImageDriftStudy",
    "InterventionStudy",
    "LakeStudy",
    "OscillationStudy",
    "SceneTraining",
    "Settings",
    "SunspotStudy",
    "VoxelTest",
    "connect",
    "design_from_sheet",
    "drift_inputs",
    "recovery",
    "run",
    "segment_lesions",
    "summarize",
    "summarize_placed",
    "tables",
    "train_lesions",
    "write",
    "write_placed",
    "write_segmented",
]
