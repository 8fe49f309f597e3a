from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.assessment.assess_scenario", snakemake)
