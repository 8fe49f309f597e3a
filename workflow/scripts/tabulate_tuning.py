from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.tune.tabulate_tuning", snakemake)
