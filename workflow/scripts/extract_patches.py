from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.patches.sampling.extract_patches", snakemake)
