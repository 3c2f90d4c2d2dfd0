"""Answer and store what-if questions."""
