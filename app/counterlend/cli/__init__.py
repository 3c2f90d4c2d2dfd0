"""The `counterlend` command. Modules import what they need inside each command, to start fast."""
