"""A simulated lender with two years of history, in a home folder of its own."""
