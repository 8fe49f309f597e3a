from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.experiments.summary.summarise_experiment", snakemake)
