"""Training, for the hindcast, the backtest and the projections alike."""


rule train_model:
    """Train one model for one transition, such as 3-4, or for `all`."""
    input:
        unpack(get_study_inputs("train_model")),
        unpack(lambda wildcards: get_training_inputs(get_settings("train_model", wildcards))),
    output:
        model_directory=touch(
            get_flag(layout.get_model_directory("{period}", "{model}", "{transition}"))
        ),
    log:
        layout.get_log_path("train_model/{period}/{model}/{transition}"),
    params:
        job=get_job("train_model"),
        checkpoint_directory=layout.get_checkpoint_directory("{period}", "{model}", "{transition}"),
    priority: 1
    threads: get_training_threads
    resources:
        **get_resources(
            "train_model",
            base_mb=1500,
            bytes_per_cell=20,
            mb_per_feature=10,
            mb_per_transition=5,
            base_minutes=60,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/train_model.py"


rule choose_best:
    """Choose the model that `best` takes for each transition."""
    localrule: True
    input:
        unpack(get_study_inputs("choose_best")),
        unpack(lambda wildcards: get_period_inputs(wildcards.period)),
        trained_models=lambda wildcards: list_trained_models(
            wildcards.period, get_settings("choose_best", wildcards).models
        ),
    output:
        choice=layout.get_choice_path("{period}"),
    log:
        layout.get_log_path("choose_best/{period}"),
    params:
        job=get_job("choose_best"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/choose_best_model.py"
