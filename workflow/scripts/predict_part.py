from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.simulate.prediction.predict_part", snakemake)
