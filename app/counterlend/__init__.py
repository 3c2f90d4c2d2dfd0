"""Counterlend: real-time credit decisions with a random holdout."""
