from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.preprocess.fetching.derive_slope", snakemake)
