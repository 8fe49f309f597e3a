from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.tune.choose_trials", snakemake)
