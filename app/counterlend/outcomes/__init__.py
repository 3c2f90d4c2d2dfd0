"""What became of the loans: events in, and the labelled log out."""
