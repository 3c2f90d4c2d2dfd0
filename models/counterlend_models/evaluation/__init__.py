"""Did a policy work? Four research designs, on arrays."""
