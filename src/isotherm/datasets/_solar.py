"""Sunspots and active regions."""

__all__: list[str] = []
