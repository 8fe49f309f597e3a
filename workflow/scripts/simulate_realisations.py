from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.realisations.simulate_realisations", snakemake)
