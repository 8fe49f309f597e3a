"""The targets of `lucflow run`. Each lists the results that it asks for."""


PREPARED_OUTPUTS = [
    *(layout.get_prepared_map_path(year) for year in YEARS),
    layout.get_table_path("transitions"),
    *(list_tables("classification") if plan.study.land_use.classify else []),
]
LAYER_PATHS = get_layer_paths(layout, map(plan.inputs.get_state_spec, HINDCAST.observed_years))
# `StudyResults.predict` needs the choice of the last period.
PROJECTION_OUTPUTS = [
    *list_tables("areas", "landscape"),
    layout.get_choice_path(PROJECTION.period),
    layout.provenance_path,
]
PRINT_MAPS = [get_flag(layout.get_figure_directory(f"maps/{key}")) for key in plan.scenario_names]


rule report:
    """Everything but the experiments. It fails if a scenario cannot be met."""
    localrule: True
    input:
        unpack(
            get_target_inputs(
                "report",
                [
                    layout.report_path,
                    *PREPARED_OUTPUTS,
                    *(PROJECTION_OUTPUTS + PRINT_MAPS if plan.has_projection else []),
                ],
            )
        ),
        projections=list_projections(*plan.scenario_names) if plan.has_projection else [],
    output:
        get_target_flag("report"),
    log:
        layout.get_log_path("report"),
    params:
        job=get_target_job("report"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/finish_target.py"


use rule report as prepare with:
    input:
        unpack(get_target_inputs("prepare", PREPARED_OUTPUTS)),
    output:
        get_target_flag("prepare"),
    log:
        layout.get_log_path("prepare"),
    params:
        job=get_target_job("prepare"),


use rule report as features with:
    input:
        unpack(
            get_target_inputs(
                "features",
                [
                    layout.get_samples_path(HINDCAST.period),
                    *LAYER_PATHS["drivers"],
                    *LAYER_PATHS["imagery"],
                ],
            )
        ),
    output:
        get_target_flag("features"),
    log:
        layout.get_log_path("features"),
    params:
        job=get_target_job("features"),


use rule report as train with:
    input:
        unpack(get_target_inputs("train", [layout.get_choice_path(HINDCAST.period)])),
    output:
        get_target_flag("train"),
    log:
        layout.get_log_path("train"),
    params:
        job=get_target_job("train"),


use rule report as predict with:
    input:
        unpack(
            get_target_inputs(
                "predict",
                [get_flag(layout.get_probability_directory(model)) for model in plan.scored_models],
                needs_hindcast=True,
            )
        ),
    output:
        get_target_flag("predict"),
    log:
        layout.get_log_path("predict"),
    params:
        job=get_target_job("predict"),


use rule report as simulate with:
    input:
        unpack(
            get_target_inputs(
                "simulate",
                list_simulations(*plan.scored_models),
                needs_hindcast=True,
            )
        ),
    output:
        get_target_flag("simulate"),
    log:
        layout.get_log_path("simulate"),
    params:
        job=get_target_job("simulate"),


use rule report as evaluate with:
    input:
        unpack(
            get_target_inputs(
                "evaluate",
                [
                    *list_tables("simulation", "importance"),
                    layout.provenance_path,
                    *PREPARED_OUTPUTS,
                ],
                needs_hindcast=True,
            )
        ),
    output:
        get_target_flag("evaluate"),
    log:
        layout.get_log_path("evaluate"),
    params:
        job=get_target_job("evaluate"),


use rule report as backtest with:
    input:
        unpack(
            get_target_inputs(
                "backtest",
                [layout.get_table_path("backtest"), layout.provenance_path, *PREPARED_OUTPUTS],
                needs_hindcast=True,
            )
        ),
    output:
        get_target_flag("backtest"),
    log:
        layout.get_log_path("backtest"),
    params:
        job=get_target_job("backtest"),


use rule report as project with:
    input:
        unpack(get_target_inputs("project", PROJECTION_OUTPUTS + PREPARED_OUTPUTS)),
        projections=list_projections(*plan.scenario_names),
    output:
        get_target_flag("project"),
    log:
        layout.get_log_path("project"),
    params:
        job=get_target_job("project"),


use rule report as tune with:
    input:
        unpack(
            get_target_inputs(
                "tune",
                list_tables("tuning"),
                needs_model=[*filter(plan.study.get_search_space, plan.study.registered_models)],
            )
        ),
    output:
        get_target_flag("tune"),
    log:
        layout.get_log_path("tune"),
    params:
        job=get_target_job("tune"),


use rule report as ablation with:
    input:
        unpack(get_target_inputs("ablation", list_tables("ablation"), needs_hindcast=True)),
    output:
        get_target_flag("ablation"),
    log:
        layout.get_log_path("ablation"),
    params:
        job=get_target_job("ablation"),


use rule report as figures with:
    input:
        unpack(
            get_target_inputs(
                "figures",
                [get_flag(layout.get_figure_directory("paper"))],
                needs_hindcast=True,
                needs_model=["conv-net", "cdae-net"],
            )
        ),
    output:
        get_target_flag("figures"),
    log:
        layout.get_log_path("figures"),
    params:
        job=get_target_job("figures"),


rule directory_member:
    """Let a rule or the command line ask for one file of an output directory, such as a raster."""
    localrule: True
    input:
        lambda wildcards: get_flag(get_output_directory(layout, layout / wildcards.member)),
    output:
        update(layout / "{member}"),
    wildcard_constraints:
        member=f"(?:{get_regexes().member})",


rule report_figure:
    """Show a figure of the report in Snakemake's own --report."""
    localrule: True
    input:
        get_flag(layout.get_figure_directory("report")),
    output:
        report(
            update(layout.get_figure_directory("report/{figure}.svg")),
            category="Figures",
            caption="../report/figure.rst",
        ),


ruleorder: report_figure > directory_member


DEFAULT_RESULTS = [*rules.report.output, *list_report_figures()]
