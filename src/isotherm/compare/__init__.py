"""Which cell states differ between conditions."""

from isotherm.compare._abundance import abundance_test, find_regions
from isotherm.compare._meld import MELD

__all__ = ["MELD", "abundance_test", "find_regions"]
