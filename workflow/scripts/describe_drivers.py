from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.report.driver_tables.describe_drivers", snakemake)
