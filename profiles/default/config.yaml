# Snakemake loads this for every run. A killed job goes on from its checkpoint, so do not ask.
rerun-incomplete: true
# Keys decide what is stale, so an edited rule or a new installation must not.
rerun-triggers: [mtime]
# The reason is always a missing manifest, and its list of keys drowns the jobs' progress.
quiet: [reason]
