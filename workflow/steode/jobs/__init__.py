"""Entry points, one module a Snakemake rule: read files, call functions on arrays, write."""
