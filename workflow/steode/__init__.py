"""From BIDS images to brain networks and reports."""

__version__ = "0.1.0.dev0"
