"""Arrays in, predictions out. This package knows nothing of BIDS, images or Snakemake."""
