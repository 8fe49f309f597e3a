from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.report.html_report.write_report", snakemake)
