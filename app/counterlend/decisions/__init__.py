"""Decide applications, run the holdout, and keep the record."""
