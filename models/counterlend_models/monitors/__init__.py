"""Monitors of a live product: drift and fairness."""
