"""High-frequency oscillations."""
