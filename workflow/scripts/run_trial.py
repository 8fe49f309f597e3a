from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.experiments.tuning.run_trial", snakemake)
