"""Keyed, resumable results, kept out of Snakemake's reach."""
