from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.evaluate.score_tables.tabulate_scores", snakemake)
