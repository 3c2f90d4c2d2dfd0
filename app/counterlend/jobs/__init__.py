"""Slow work that routes hand to the background process."""
