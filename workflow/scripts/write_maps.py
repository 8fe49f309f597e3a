from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.preprocess.land_use_maps.write_maps", snakemake)
