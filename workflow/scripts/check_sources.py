from lucflow.workflow.client import run_stage

run_stage("lucflow.workflow.lifecycle.check_sources", snakemake)
