"""A simulated auto lender, whose true PDs and effects are known."""
