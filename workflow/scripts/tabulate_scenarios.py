from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.scenario_tables.tabulate_scenarios", snakemake)
