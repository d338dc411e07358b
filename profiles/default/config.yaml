# Snakemake reads this by itself. With it, the same command goes on after a kill.
rerun-triggers: [mtime] # steode's cache keys cover the settings, the code and the libraries
ignore-incomplete: true # outputs are written atomically, so a kill leaves none incomplete
nolock: true # steode locks the output folder instead, in a way that a kill releases
scheduler: greedy # the default solver is slow on thousands of jobs
scheduler-subsample: 200 # weigh this many waiting jobs, not all, whenever one ends
