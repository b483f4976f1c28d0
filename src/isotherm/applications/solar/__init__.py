"""Sunspots and active regions."""
