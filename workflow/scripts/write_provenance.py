from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.report.provenance.write_provenance", snakemake)
