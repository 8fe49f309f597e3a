"""The paper's experiments, which run only for the targets tune, ablation and figures."""


rule run_trial:
    """Train one transition's model with one trial's hyperparameters."""
    input:
        unpack(get_study_inputs("run_trial")),
        unpack(
            lambda wildcards: get_training_inputs(get_settings("run_trial", wildcards).training)
        ),
    output:
        result=layout.get_trial_path("{model}", "{transition}", "{trial}"),
    log:
        layout.get_log_path("run_trial/{model}/{transition}/{trial}"),
    params:
        job=get_job("run_trial"),
    priority: 1
    threads: get_training_threads
    resources:
        **get_resources(
            "run_trial",
            base_mb=2500,
            bytes_per_cell=6,
            base_minutes=60,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/run_trial.py"


rule choose_trials:
    """Choose each transition's best trial."""
    localrule: True
    input:
        unpack(get_study_inputs("choose_trials")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        trials=list_trials,
    output:
        tuning=layout.get_tuning_path("{model}"),
    log:
        layout.get_log_path("choose_trials/{model}"),
    params:
        job=get_job("choose_trials"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/choose_trials.py"


rule tabulate_tuning:
    """Join all trials."""
    localrule: True
    input:
        unpack(get_study_inputs("tabulate_tuning")),
        tunings=lambda wildcards: [
            layout.get_tuning_path(model)
            for model in get_settings("tabulate_tuning", wildcards).models
        ],
    output:
        table=layout.get_table_path("tuning"),
    log:
        layout.get_log_path("tabulate_tuning"),
    params:
        job=get_job("tabulate_tuning"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/tabulate_tuning.py"


rule run_experiment:
    """Train and test one variant of a network with one seed, for every transition."""
    input:
        unpack(get_study_inputs("run_experiment")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        unpack(get_experiment_layers("run_experiment")),
        samples=layout.get_samples_path(HINDCAST.period),
    output:
        result=layout.get_experiment_path("{model}", "{variant}", "{seed}"),
    log:
        layout.get_log_path("run_experiment/{model}/{variant}/{seed}"),
    params:
        job=get_job("run_experiment"),
    priority: 1
    threads: get_training_threads
    resources:
        **get_resources(
            "run_experiment",
            base_mb=2500,
            bytes_per_cell=8,
            base_minutes=120,
            minutes_per_million_cells=1,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/run_experiment.py"


rule tabulate_ablation:
    """Make the paper's Tables 7 and 8, and the test with noisy imagery."""
    localrule: True
    input:
        unpack(get_study_inputs("tabulate_ablation")),
        results=lambda wildcards: [
            layout.get_experiment_path(*run)
            for run in get_settings("tabulate_ablation", wildcards).runs
        ],
    output:
        tables=list_tables(*ABLATION_TABLES),
        figure_directory=touch(get_flag(layout.get_figure_directory("ablation"))),
    log:
        layout.get_log_path("tabulate_ablation"),
    params:
        job=get_job("tabulate_ablation"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/tabulate_ablation.py"


rule draw_figures:
    """Draw the paper's Figures 3 to 6."""
    input:
        unpack(get_study_inputs("draw_figures")),
        unpack(get_experiment_layers("draw_figures", YEARS)),
        raster_metadata=list_metadata_paths(HINDCAST.origin, YEARS[-1]),
        transitions=layout.get_transitions_path(HINDCAST.period),
        samples=layout.get_samples_path(HINDCAST.period),
        trained_models=lambda wildcards: list_trained_models(HINDCAST.period, plan.study.models),
        simulations=list_simulations(*plan.scored_models),
    output:
        figure_directory=touch(get_flag(layout.get_figure_directory("paper"))),
    log:
        layout.get_log_path("draw_figures"),
    params:
        job=get_job("draw_figures"),
    resources:
        **get_resources(
            "draw_figures",
            base_mb=2000,
            bytes_per_cell=10,
            base_minutes=20,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/draw_figures.py"
