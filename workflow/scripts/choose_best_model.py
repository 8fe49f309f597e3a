from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.train.model_selection.choose_best_model", snakemake)
