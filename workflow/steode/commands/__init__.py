"""The commands of `steode`, one module each."""
