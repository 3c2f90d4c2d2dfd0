"""Serve a model that the lender already has."""
