"""Information measures with error bars, and what they are used for."""

from isotherm.information._bayes import BayesError, bayes_error, rank_assays
from isotherm.information._density import anomalies, log_density, mode_clusters
from isotherm.information._dimension import intrinsic_dimension, local_dimension
from isotherm.information._divergence import divergence
from isotherm.information._dremi import DREMI, dremi
from isotherm.information._entropy import entropy
from isotherm.information._estimate import Estimate
from isotherm.information._mutual import mutual_information
from isotherm.information._network import network
from isotherm.information._registration import Registration, register
from isotherm.information._samples import cluster_samples, sample_distances
from isotherm.information._selection import InformationSelector, feature_information
from isotherm.information._two_sample import TwoSampleTest, two_sample_test

__all__ = [
    "DREMI",
    "BayesError",
    "Estimate",
    "InformationSelector",
    "Registration",
    "TwoSampleTest",
    "anomalies",
    "bayes_error",
    "cluster_samples",
    "divergence",
    "dremi",
    "entropy",
    "feature_information",
    "intrinsic_dimension",
    "local_dimension",
    "log_density",
    "mode_clusters",
    "mutual_information",
    "network",
    "rank_assays",
    "register",
    "sample_distances",
    "two_sample_test",
]
