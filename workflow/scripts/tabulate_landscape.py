from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.landscape.tabulate_landscape", snakemake)
