from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.frequencies.summarise_scenario", snakemake)
