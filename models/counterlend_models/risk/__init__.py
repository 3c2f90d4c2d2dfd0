"""Models of the probability of default."""
