from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.experiments.ablation_tables.tabulate_ablation", snakemake)
