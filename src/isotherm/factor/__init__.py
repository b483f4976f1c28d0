"""Factor models: factors and clusters under dropout, and the hierarchy of a symmetric matrix."""

from isotherm.factor._dropout import DropoutCurve, dropout_curve
from isotherm.factor._mmf import MMF
from isotherm.factor._symmetric import group_profiles
from isotherm.factor._zifa import ZIFA
from isotherm.factor._zimm import ZIMM

__all__ = ["MMF", "ZIFA", "ZIMM", "DropoutCurve", "dropout_curve", "group_profiles"]
