from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.report.scenario_maps.draw_maps", snakemake)
