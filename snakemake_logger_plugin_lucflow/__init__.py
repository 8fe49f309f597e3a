"""lucflow's console, as the logger plugin `lucflow`: a line for each job, and the errors.

The rest goes to Snakemake's log. A dry run and --verbose have Snakemake's own output.
"""

import logging
import re
import sys
import time
from pathlib import Path

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

# Messages that have no event type, by their prefixes.
_HIDDEN_PREFIXES = ("Assuming unrestricted", "Building DAG")
_SHOWN_PREFIXES = ("Nothing to be done", "Creating conda environment")
_SUBMISSION_MESSAGE = "submitted with SLURM jobid"
# A failed script has said why, and the run ends with each cause.
_REDUNDANT_ERRORS = ("Exiting because a job", "At least one job did not", ".snakemake/scripts/")
_PHASES = {
    "preparing": (
        "check_study",
        "check_sources",
        "fetch",
        "derive_slope",
        "classify",
        "tabulate_classification",
        "prepare_maps",
        "prepare_test_map",
        "write_maps",
        "prepare_driver",
        "prepare_imagery",
        "select_transitions",
        "extract_patches",
    ),
    "training": ("train_model", "choose_best"),
    "testing": (
        "predict_part",
        "write_probability",
        "calibrate_patches",
        "simulate_model",
        "score_model",
        "score_other",
        "tabulate_scores",
        "importance",
    ),
    "backtesting": ("project_backtest", "project_baseline", "score_backtest"),
    "projecting": (
        "fit_trend",
        "rate_part",
        "rate_cells",
        "calibrate_automaton",
        "realise",
        "summarise_scenario",
        "measure_levers",
        "assess_scenario",
        "tabulate_scenarios",
    ),
    "reporting": ("tabulate_change", "describe_drivers", "provenance", "draw_maps", "write_report"),
    "experiments": (
        "run_trial",
        "choose_trials",
        "tabulate_tuning",
        "run_experiment",
        "tabulate_ablation",
        "draw_figures",
        "summarise_experiment",
    ),
}
_PHASE_OF_RULE = {rule: phase for phase, rules in _PHASES.items() for rule in rules}
_ALIAS_RULES = ("all", "default", "directory_member", "report_figure")  # they run nothing


def _has_logged_cause(record: logging.LogRecord) -> bool:
    from lucflow.workflow.protocol import ERROR_MARK  # every Snakemake here loads this plugin

    # Snakemake may append a remark to a log's path.
    paths = (Path(entry.partition(".log")[0] + ".log") for entry in getattr(record, "log", ()))
    return any(path.is_file() and ERROR_MARK.encode() in path.read_bytes() for path in paths)


class LogHandler(LogHandlerBase):
    writes_to_file = False
    has_filter = True
    has_formatter = False
    needs_rulegraph = False

    def __post_init__(self) -> None:
        self._start_time = time.monotonic()
        self._is_executing = False
        self._job_count = self._total_count = self._alias_count = 0
        self._quiet = {str(entry).lower() for entry in self.common_settings.quiet or ()}

    @property
    def writes_to_stream(self) -> bool:
        settings = self.common_settings
        return not (settings.dryrun or settings.verbose or settings.debug_dag)

    def emit(self, record: logging.LogRecord) -> None:
        event, fields = getattr(record, "event", None), vars(record)
        is_job = event == LogEvent.JOB_INFO
        if is_job and fields["rule_msg"] and (self.writes_to_stream or "rules" in self._quiet):
            print(f"\n{fields['rule_msg']}\n", file=sys.stderr)
        if not self.writes_to_stream:
            return
        if event == LogEvent.WORKFLOW_STARTED:
            self._is_executing = True
        elif event == LogEvent.RUN_INFO:
            self._total_count = fields["stats"]["total"]
            self._alias_count = sum(fields["stats"].get(rule, 0) for rule in _ALIAS_RULES)
        elif event == LogEvent.PROGRESS:
            self._total_count = fields["total"]  # a checkpoint changes it
        elif is_job:
            self._print_job(fields["rule_name"], fields["wildcards"], fields["log"])
        elif self._is_shown(record, event):
            print(self.format(record), file=sys.stderr)

    def _is_shown(self, record: logging.LogRecord, event: LogEvent | None) -> bool:
        message = record.getMessage()
        if event == LogEvent.SHELLCMD:
            return bool(self.common_settings.printshellcmds and vars(record).get("shellcmd"))
        if record.levelno >= logging.WARNING:
            is_redundant = any(text in message.replace("\\", "/") for text in _REDUNDANT_ERRORS)
            return not is_redundant and not _has_logged_cause(record)
        if not self._is_executing:
            return not message.startswith(_HIDDEN_PREFIXES)
        return message.startswith(_SHOWN_PREFIXES) or _SUBMISSION_MESSAGE in message

    def _print_job(self, rule: str, wildcards: dict[str, str], logs: list[str]) -> None:
        if rule in _ALIAS_RULES or "all" in self._quiet:
            return
        # The rules of an experiment's run have a prefix, and its logs lie in the run's directory.
        rule, is_in_run = re.subn(r"^run_\w*_[0-9a-f]{8}__", "", rule)
        run_name = re.search(r"/runs/(.+/seed-\d+)/logs/", logs[0]) if is_in_run and logs else None
        self._job_count += 1
        minutes, seconds = divmod(round(time.monotonic() - self._start_time), 60)
        total_count = max(self._total_count - self._alias_count, self._job_count)
        values = (value for value in wildcards.values() if value not in ("all", "origin"))
        count, phase = f"{self._job_count}/{total_count}", _PHASE_OF_RULE.get(rule, "")
        label = " ".join([rule.replace("_", " "), *values])
        label += f" ({run_name[1]})" if run_name else ""
        print(f"{minutes:>3}:{seconds:02}  {count:>7}  {phase:<12} {label}", file=sys.stderr)
