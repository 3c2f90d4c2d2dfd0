"""The statistics behind Counterlend: arrays in, frozen results out, no I/O."""
