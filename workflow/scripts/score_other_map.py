from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.evaluate.scoring.score_other_map", snakemake)
