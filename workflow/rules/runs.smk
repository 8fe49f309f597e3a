"""An experiment file: each run that is not current is a module, and one rule summarises all."""

from lucflow.workflow.conda import write_environment_file
from lucflow.workflow.resources import ResourceLimits

LIMITS = {key: value for key, value in config.items() if key in ResourceLimits.model_fields}

for rule_prefix in lucflow_run.pending_runs:

    module:
        name:
            rule_prefix
        snakefile:
            "run.smk"
        config:
            {"rule_prefix": rule_prefix, "target": lucflow_run.experiment.target, **LIMITS}

    use rule * from rule_prefix as rule_prefix*


# Snakemake would rerun a current summary, whose inputs are fewer than when it was made.
if not lucflow_run.is_summary_current():

    rule summarise_experiment:
        """Join the runs' scores, compare them over the seeds, and write the report."""
        localrule: True
        input:
            source_files=[
                path
                for run in lucflow_run.pending_runs.values()
                for path in lucflow_run.list_results(run)
            ],
            stamps=lucflow_run.invocation.stamp,
        output:
            summaries=[update(path) for path in lucflow_run.summary_paths],
        log:
            lucflow_run.layout.get_log_path("summarise_experiment"),
        params:
            job=lambda wildcards: lucflow_run.build_summary_job(),
        conda:
            write_environment_file(gpu=False)
        script:
            "../scripts/summarise_experiment.py"


DEFAULT_RESULTS = lucflow_run.summary_paths


rule:
    name:
        lucflow_run.experiment.target
    localrule: True
    input:
        DEFAULT_RESULTS,
