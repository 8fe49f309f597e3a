from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.train.training.train_model", snakemake)
