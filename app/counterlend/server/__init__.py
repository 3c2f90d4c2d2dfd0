"""The processes of `counterlend serve`."""
