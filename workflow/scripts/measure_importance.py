from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.evaluate.importance.measure_importance", snakemake)
