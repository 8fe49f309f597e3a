from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.experiments.sensitivity.run_experiment", snakemake)
