from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.simulate.simulation.simulate_model", snakemake)
