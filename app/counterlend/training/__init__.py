"""From a loan tape to a registered model."""
