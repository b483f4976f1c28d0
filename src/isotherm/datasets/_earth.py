"""Glaciers, floods and lakes."""

__all__: list[str] = []
