"""Simulated counts whose truth is known."""

from isotherm.datasets._simulate import assign_samples, clusters, experiment, tree

__all__ = ["assign_samples", "clusters", "experiment", "tree"]
