from . import brain, cytometry, earth, eeg, solar

__all__ = ["brain", "cytometry", "earth", "eeg", "solar"]
