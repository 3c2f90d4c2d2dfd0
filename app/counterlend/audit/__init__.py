"""Replay, export and erase the record."""
