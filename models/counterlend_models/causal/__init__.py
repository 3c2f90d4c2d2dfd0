"""What would happen to the PD if a feature were changed."""
