from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.simulate.prediction.write_probability", snakemake)
