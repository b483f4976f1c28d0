"""Glaciers, floods and lakes."""
