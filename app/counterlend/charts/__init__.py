"""Plotly figures in plain dictionaries, for the reports and the console."""
