"""One run of an experiment: the rules of a study, as far as the experiment's target needs them."""

from lucflow.workflow.experiment_runs import MODULE_RUNS

lucflow_run = MODULE_RUNS[config["rule_prefix"]]


include: "common.smk"
include: "preprocess.smk"
include: "patches.smk"
include: "train.smk"
include: "simulate.smk"
include: "evaluate.smk"
include: "report.smk"


if config["target"] == "backtest":

    include: "project.smk"


if plan.study.tuning.use:

    include: "experiments.smk"
