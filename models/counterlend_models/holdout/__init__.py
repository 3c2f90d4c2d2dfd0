"""The random holdout: its draws, and what they tell the lender."""
