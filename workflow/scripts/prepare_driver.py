from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.preprocess.input_layers.prepare_driver", snakemake)
