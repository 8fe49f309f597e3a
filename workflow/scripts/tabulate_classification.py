from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.classify.tabulate_classification", snakemake)
