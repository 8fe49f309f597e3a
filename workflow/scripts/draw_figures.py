from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.experiments.paper_figures.draw_figures", snakemake)
