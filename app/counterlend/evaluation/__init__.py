"""Policy evaluation on files and on the decision log, and the registry of its assumptions."""
