"""Drift in mass cytometry."""
