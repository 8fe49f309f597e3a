from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.preprocess.classification.classify_imagery", snakemake)
