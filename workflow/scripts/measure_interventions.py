from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.intervention_effects.measure_interventions", snakemake)
