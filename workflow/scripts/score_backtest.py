from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.evaluate.backtest.score_backtest", snakemake)
