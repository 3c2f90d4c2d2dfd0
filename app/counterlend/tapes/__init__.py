"""Loan tapes, as people really save them."""
