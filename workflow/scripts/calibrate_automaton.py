from lucflow.workflow.client import run_stage

run_stage("lucflow.stages.project.automaton_calibration.calibrate_automaton", snakemake)
