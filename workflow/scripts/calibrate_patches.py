from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.simulate.simulation.calibrate_patches", snakemake)
