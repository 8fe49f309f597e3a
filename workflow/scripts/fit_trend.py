from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.preparation.fit_trend", snakemake)
