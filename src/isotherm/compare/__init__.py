"""Which cell states differ between conditions."""

from isotherm.compare._abundance import abundance_test, find_regions
from isotherm.compare._genes import differential_expression, markers
from isotherm.compare._meld import MELD
from isotherm.compare._tuning import tune_meld
from isotherm.compare._vertex_frequency import VertexFrequencyCluster

__all__ = [
    "MELD",
    "VertexFrequencyCluster",
    "abundance_test",
    "differential_expression",
    "find_regions",
    "markers",
    "tune_meld",
]
