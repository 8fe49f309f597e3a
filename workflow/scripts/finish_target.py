from lucflow.workflow.client import run_stage

run_stage("lucflow.workflow.lifecycle.finish_target", snakemake)
