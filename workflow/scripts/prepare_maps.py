from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.prepare.prepare_maps", snakemake)
