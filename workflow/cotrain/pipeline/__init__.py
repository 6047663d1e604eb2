"""From a study to Snakemake jobs. Nothing in here imports torch."""
