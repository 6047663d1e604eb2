# cotrain run study.yaml --profile slurm
# Each rule's GPUs, memory and time come from the study file. See docs/slurm.md in cotrain's repository.
executor: slurm
jobs: 32
latency-wait: 60
keep-going: true
rerun-incomplete: true

# Snakemake alone retries. This counts attempts in a row that saved no progress.
retries: 3
slurm-no-requeue: true

# squeue works on every cluster, whereas sacct without an accounting database waits forever.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
seconds-between-status-checks: 10

# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
