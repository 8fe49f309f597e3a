from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.preparation.rate_part", snakemake)
