"""Drift in mass cytometry: with beads, without them, and in images."""

from isotherm.applications.cytometry._beads import (
    BEAD_MASSES,
    Beads,
    bead_baseline,
    bead_drift,
    find_beads,
)
from isotherm.applications.cytometry._detrend import FEWEST_CELLS, detrend
from isotherm.applications.cytometry._drift import Drift
from isotherm.applications.cytometry._events import Events, read_events
from isotherm.applications.cytometry._images import ImageDrift, image_drift
from isotherm.applications.cytometry._scans import SCAN_SUFFIXES, Scan, list_scans

__all__ = [
    "BEAD_MASSES",
    "FEWEST_CELLS",
    "SCAN_SUFFIXES",
    "Beads",
    "Drift",
    "Events",
    "ImageDrift",
    "Scan",
    "bead_baseline",
    "bead_drift",
    "detrend",
    "find_beads",
    "image_drift",
    "list_scans",
    "read_events",
]
