"""High-frequency oscillations."""

__all__: list[str] = []
