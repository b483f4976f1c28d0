"""High-frequency oscillations in intracranial EEG. For research, not for diagnosis."""

from isotherm.applications._subspaces import subspace_distance
from isotherm.applications.eeg._bids import read_states, write_events
from isotherm.applications.eeg._detect import Detections, detect
from isotherm.applications.eeg._features import FEATURES, event_features, standardize
from isotherm.applications.eeg._geometry import compare_groups, dimensions
from isotherm.applications.eeg._recording import Recording, read_recording
from isotherm.applications.eeg._scores import agreement, asymmetry, states_of
from isotherm.applications.eeg._signal import band_pass

__all__ = [
    "FEATURES",
    "Detections",
    "Recording",
    "agreement",
    "asymmetry",
    "band_pass",
    "compare_groups",
    "detect",
    "dimensions",
    "event_features",
    "read_recording",
    "read_states",
    "standardize",
    "states_of",
    "subspace_distance",
    "write_events",
]
