"""Watch the live model, and its challenger."""
