"""Projections: the scenarios from the last map, and the backtest from an early one."""


rule fit_trend:
    """Fit the transition rates up to the end of a period."""
    input:
        unpack(get_study_inputs("fit_trend")),
        raster_metadata=lambda wildcards: layout.get_metadata_path(get_origin(wildcards.period)),
        maps=lambda wildcards: list_maps(*get_settings("fit_trend", wildcards).years),
    output:
        trend=layout.get_trend_path("{period}"),
    log:
        layout.get_log_path("fit_trend/{period}"),
    params:
        job=get_job("fit_trend"),
    resources:
        **get_resources("fit_trend", base_mb=600, minutes_per_million_cells=0.2),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/fit_trend.py"


rule rate_part:
    """Run a projection's models over one part of the map's tiles."""
    input:
        unpack(get_study_inputs("rate_part")),
        unpack(get_rating_inputs),
    output:
        prediction=layout.get_rating_path("{period}", "{driver_set}", "{part}"),
    log:
        layout.get_log_path("rate_part/{period}/{driver_set}/{part}"),
    params:
        job=get_job("rate_part"),
    resources:
        **get_resources(
            "rate_part",
            base_mb=1500,
            bytes_per_cell=4,
            mb_per_feature=10,
            mb_per_transition=10,
            base_minutes=30,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/rate_part.py"


rule rate_cells:
    """Compute every cell's suitability, with the origin's drivers or with a scenario's."""
    input:
        unpack(get_study_inputs("rate_cells")),
        unpack(get_suitability_inputs),
        trend=layout.get_trend_path("{period}"),
    output:
        suitability=layout.get_suitability_path("{period}", "{driver_set}"),
    log:
        layout.get_log_path("rate_cells/{period}/{driver_set}"),
    params:
        job=get_job("rate_cells"),
    resources:
        **get_resources(
            "rate_cells",
            base_mb=1500,
            bytes_per_cell=16,
            bytes_per_cell_and_class=8,
            mb_per_feature=10,
            mb_per_transition=10,
            base_minutes=30,
            minutes_per_million_cells=1,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/compute_suitability.py"


rule calibrate_automaton:
    """Calibrate the patch parameters of the realisations."""
    input:
        unpack(get_study_inputs("calibrate_automaton")),
        raster_metadata=lambda wildcards: layout.get_metadata_path(get_origin(wildcards.period)),
        maps=lambda wildcards: list_maps(
            *get_settings("calibrate_automaton", wildcards).patch_period
        ),
        trend=layout.get_trend_path("{period}"),
        suitability=layout.get_suitability_path("{period}", ORIGIN_DRIVER_SET),
    output:
        automaton=layout.get_automaton_path("{period}"),
    log:
        layout.get_log_path("calibrate_automaton/{period}"),
    params:
        job=get_job("calibrate_automaton"),
    resources:
        **get_resources(
            "calibrate_automaton",
            base_mb=1000,
            bytes_per_cell=60,
            bytes_per_cell_and_class=20,
            mb_per_transition=5,
            base_minutes=60,
            minutes_per_million_cells=5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/calibrate_automaton.py"


rule realise:
    """Simulate a batch of a scenario's realisations. Batch 0 also has the most likely map."""
    input:
        unpack(get_study_inputs("realise")),
        unpack(lambda wildcards: get_projection_inputs(get_settings("realise", wildcards))),
        automaton=layout.get_automaton_path(PROJECTION.period),
    output:
        output_directory=touch(get_flag(layout.get_batch_directory("{scenario}", "{batch}"))),
    log:
        layout.get_log_path("realise/{scenario}/{batch}"),
    params:
        job=get_job("realise"),
    resources:
        **get_resources(
            "realise",
            base_mb=1000,
            bytes_per_cell=60,
            bytes_per_cell_and_class=20,
            mb_per_transition=5,
            base_minutes=60,
            minutes_per_million_cells=5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/simulate_realisations.py"


# Project the trend from an early origin, as a scenario is projected from the last map.
use rule realise as project_backtest with:
    input:
        unpack(get_study_inputs("project_backtest")),
        unpack(
            lambda wildcards: get_projection_inputs(get_settings("project_backtest", wildcards))
        ),
        automaton=lambda wildcards: layout.get_automaton_path(
            get_settings("project_backtest", wildcards).period
        ),
    output:
        output_directory=touch(get_flag(layout.get_backtest_directory("projection"))),
    log:
        layout.get_log_path("project_backtest"),
    params:
        job=get_job("project_backtest"),
    resources:
        **get_resources(
            "project_backtest",
            base_mb=1000,
            bytes_per_cell=60,
            bytes_per_cell_and_class=20,
            mb_per_transition=5,
            base_minutes=60,
            minutes_per_million_cells=5,
        ),


rule summarise_scenario:
    """Join a scenario's batches, and count each class among its realisations."""
    input:
        unpack(get_study_inputs("summarise_scenario")),
        raster_metadata=layout.get_metadata_path(PROJECTION.origin),
        batches=list_batches,
    output:
        projection=touch(get_flag(layout.get_projection_directory("{scenario}"))),
    log:
        layout.get_log_path("summarise_scenario/{scenario}"),
    params:
        job=get_job("summarise_scenario"),
    resources:
        **get_resources(
            "summarise_scenario",
            base_mb=1000,
            base_minutes=10,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/summarise_scenario.py"


rule measure_levers:
    """Measure what each of a scenario's interventions does on its own."""
    input:
        unpack(get_study_inputs("measure_levers")),
        unpack(lambda wildcards: get_projection_inputs(get_settings("measure_levers", wildcards))),
        drivers=list_changed_drivers,
        projection=get_flag(layout.get_projection_directory("{scenario}")),
    output:
        output_directory=touch(get_flag(layout.get_interventions_directory("{scenario}"))),
    log:
        layout.get_log_path("measure_levers/{scenario}"),
    params:
        job=get_job("measure_levers"),
    resources:
        **get_resources(
            "measure_levers",
            base_mb=1000,
            bytes_per_cell=60,
            bytes_per_cell_and_class=20,
            mb_per_transition=5,
            base_minutes=60,
            minutes_per_million_cells=5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/measure_interventions.py"


rule assess_scenario:
    """Estimate a scenario's areas and impacts with their ranges, and measure its maps."""
    input:
        unpack(get_study_inputs("assess_scenario")),
        unpack(lambda wildcards: get_projection_inputs(get_settings("assess_scenario", wildcards))),
        projection=get_flag(layout.get_projection_directory("{scenario}")),
        interventions=lambda wildcards: next(
            iter(list_intervention_results(wildcards.scenario)), []
        ),
    output:
        assessment=touch(get_flag(layout.get_assessment_directory("{scenario}"))),
    log:
        layout.get_log_path("assess_scenario/{scenario}"),
    params:
        job=get_job("assess_scenario"),
    resources:
        **get_resources(
            "assess_scenario",
            base_mb=1000,
            bytes_per_cell=60,
            bytes_per_cell_and_class=20,
            mb_per_transition=5,
            base_minutes=60,
            minutes_per_million_cells=5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/assess_scenario.py"


# Estimate the backtest's areas and their ranges, as a scenario's are.
use rule assess_scenario as assess_backtest with:
    input:
        unpack(get_study_inputs("assess_backtest")),
        unpack(lambda wildcards: get_projection_inputs(get_settings("assess_backtest", wildcards))),
        projection=get_flag(layout.get_backtest_directory("projection")),
    output:
        assessment=touch(get_flag(layout.backtest_assessment_directory)),
    log:
        layout.get_log_path("assess_backtest"),
    params:
        job=get_job("assess_backtest"),
    resources:
        **get_resources(
            "assess_backtest",
            base_mb=1000,
            bytes_per_cell=60,
            bytes_per_cell_and_class=20,
            mb_per_transition=5,
            base_minutes=60,
            minutes_per_million_cells=5,
        ),


rule tabulate_landscape:
    """Measure the observed maps' patches, and join them with the scenarios'."""
    input:
        unpack(get_study_inputs("tabulate_landscape")),
        raster_metadata=layout.get_metadata_path(PROJECTION.origin),
        maps=list_maps(*YEARS),
        assessments=list_assessments() if plan.has_projection else [],
    output:
        tables=list_tables("landscape"),
    log:
        layout.get_log_path("tabulate_landscape"),
    params:
        job=get_job("tabulate_landscape"),
    resources:
        **get_resources(
            "tabulate_landscape", base_mb=600, bytes_per_cell=20, minutes_per_million_cells=0.2
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/tabulate_landscape.py"


rule tabulate_scenarios:
    """Join the scenarios' tables."""
    localrule: True
    input:
        unpack(get_study_inputs("tabulate_scenarios")),
        assessments=list_assessments(),
        interventions=list_intervention_results(*plan.scenario_names),
    output:
        tables=list_tables(*plan.scenario_tables),
    log:
        layout.get_log_path("tabulate_scenarios"),
    params:
        job=get_job("tabulate_scenarios"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/tabulate_scenarios.py"
