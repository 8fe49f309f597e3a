from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.evaluate.baseline.project_baseline", snakemake)
