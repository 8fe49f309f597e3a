# Needs snakemake-executor-plugin-slurm. Rules ask for their own threads, memory and time.
executor: slurm
jobs: 100
latency-wait: 60
# Each retry asks for twice the memory and time, and training resumes from its checkpoint.
retries: 2

# A model's maps and scores share a cluster job. Do not add group-components: Snakemake pairs
# the jobs anew after the checkpoint, and then submits some of them many times.
groups:
  - write_probability=maps
  - simulate_model=maps
  - score_model=maps

# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
