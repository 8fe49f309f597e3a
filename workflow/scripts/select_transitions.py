from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.patches.transition_selection.select_transitions", snakemake)
