"""The metric tables of the hindcast and the backtest."""


rule score_model:
    """Score a model's probabilities and simulated maps against the test date."""
    input:
        unpack(get_study_inputs("score_model")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        test_raster_metadata=layout.get_metadata_path(HINDCAST.target_year),
        maps=list_maps(HINDCAST.origin, HINDCAST.target_year),
        probability=get_flag(layout.get_probability_directory("{model}")),
        simulations=list_simulations("{model}"),
    output:
        scores=layout.get_scores_path("{model}"),
    log:
        layout.get_log_path("score_model/{model}"),
    params:
        job=get_job("score_model"),
    resources:
        **get_resources(
            "score_model",
            base_mb=1000,
            bytes_per_cell=35,
            group_size=3,
            base_minutes=10,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/score_model.py"


rule score_other:
    """Score another program's map, from `other_maps`."""
    input:
        unpack(get_study_inputs("score_other")),
        test_raster_metadata=layout.get_metadata_path(HINDCAST.target_year),
        maps=list_maps(HINDCAST.origin, HINDCAST.target_year),
    output:
        scores=layout.get_other_scores_path("{other}"),
        raster=layout.get_other_map_path("{other}"),
    log:
        layout.get_log_path("score_other/{other}"),
    params:
        job=get_job("score_other"),
    resources:
        **get_resources(
            "score_other",
            base_mb=1000,
            bytes_per_cell=35,
            base_minutes=10,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/score_other_map.py"


rule tabulate_scores:
    """Join all scores, with their intervals."""
    localrule: True
    input:
        unpack(get_study_inputs("tabulate_scores")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        scores=[layout.get_scores_path(model) for model in plan.scored_models],
        other_scores=[layout.get_other_scores_path(key) for key in plan.other_map_names],
        choice=layout.get_choice_path(HINDCAST.period),
        patch_rules=layout.get_patch_rules_path(HINDCAST.period),
    output:
        tables=[
            mark_for_report(path, category="Scores", caption="../report/table.rst")
            for path in list_tables(*SCORE_TABLES)
        ],
    log:
        layout.get_log_path("tabulate_scores"),
    params:
        job=get_job("tabulate_scores"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/tabulate_scores.py"


rule importance:
    """Measure each driver's permutation importance for `best`."""
    input:
        unpack(get_study_inputs("importance")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        unpack(lambda wildcards: get_layer_paths(layout, [plan.test_pair])),
        samples=layout.get_samples_path(HINDCAST.period),
        trained_models=lambda wildcards: list_trained_models(
            HINDCAST.period, plan.get_models(HINDCAST.period)
        ),
        choice=layout.get_choice_path(HINDCAST.period),
    output:
        table=layout.get_table_path("importance"),
    log:
        layout.get_log_path("importance"),
    params:
        job=get_job("importance"),
    resources:
        **get_resources(
            "importance",
            base_mb=1500,
            bytes_per_cell=5,
            mb_per_feature=10,
            base_minutes=30,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/measure_importance.py"


rule project_baseline:
    """Project the backtest's years by the established method: logistic regression and ranking."""
    input:
        unpack(get_study_inputs("project_baseline")),
        unpack(get_baseline_inputs),
    output:
        baseline=touch(get_flag(layout.get_backtest_directory("baseline"))),
    log:
        layout.get_log_path("project_baseline"),
    params:
        job=get_job("project_baseline"),
    resources:
        **get_resources(
            "project_baseline",
            base_mb=1500,
            bytes_per_cell=40,
            bytes_per_cell_and_class=4,
            mb_per_feature=5,
            base_minutes=30,
            minutes_per_million_cells=1,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/project_baseline.py"


rule score_backtest:
    """Score the backtest's projection and its baseline against the later maps."""
    input:
        unpack(get_study_inputs("score_backtest")),
        maps=list_maps(*list_backtest_years()),
        raster_metadata=list_metadata_paths(*list_backtest_years()),
        projection=get_flag(layout.get_backtest_directory("projection")),
        assessment=get_flag(layout.backtest_assessment_directory),
        baseline=get_flag(layout.get_backtest_directory("baseline")),
    output:
        tables=list_tables(*plan.backtest_tables),
    log:
        layout.get_log_path("score_backtest"),
    params:
        job=get_job("score_backtest"),
    resources:
        **get_resources(
            "score_backtest",
            base_mb=1000,
            bytes_per_cell=30,
            base_minutes=10,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/score_backtest.py"
