"""Drift in mass cytometry."""

__all__: list[str] = []
