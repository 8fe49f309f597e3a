from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.preprocess.change_tables.tabulate_change", snakemake)
