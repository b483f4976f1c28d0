"""Which cell states differ between conditions."""

from isotherm.compare._meld import MELD

__all__ = ["MELD"]
