"""The validation report: one self-contained HTML page, drawn from a bundle alone."""
