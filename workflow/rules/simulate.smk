"""The hindcast: probabilities of change, and the maps that the cellular automaton makes of them."""


rule predict_part:
    """Run a model over its part of the map's tiles. An ensemble reads its members' parts."""
    input:
        unpack(get_study_inputs("predict_part")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        unpack(get_hindcast_layers),
        trained_models=lambda wildcards: list_trained_models(HINDCAST.period, [wildcards.model]),
        member_predictions=lambda wildcards: list_predictions(
            plan.get_members(HINDCAST.period, wildcards.model), [wildcards.part]
        ),
    output:
        prediction=layout.get_prediction_path("{model}", "{part}"),
    log:
        layout.get_log_path("predict_part/{model}/{part}"),
    params:
        job=get_job("predict_part"),
    resources:
        **get_resources(
            "predict_part",
            base_mb=1500,
            bytes_per_cell=4,
            mb_per_feature=10,
            mb_per_transition=10,
            base_minutes=30,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/predict_part.py"


rule write_probability:
    """Write a raster for each transition, scaled to the test period's length."""
    input:
        unpack(get_study_inputs("write_probability")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        unpack(get_hindcast_layers),
        predictions=lambda wildcards: list_predictions(
            get_settings("write_probability", wildcards).source_models, range(plan.part_count)
        ),
        choice=lambda wildcards: (
            layout.get_choice_path(HINDCAST.period) if wildcards.model == BEST else []
        ),
    output:
        probability_directory=touch(get_flag(layout.get_probability_directory("{model}"))),
    log:
        layout.get_log_path("write_probability/{model}"),
    params:
        job=get_job("write_probability"),
    resources:
        **get_resources(
            "write_probability",
            base_mb=1000,
            bytes_per_cell=3,
            mb_per_transition=25,
            group_size=3,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/write_probability.py"


rule calibrate_patches:
    """Measure the expander's and the patcher's parameters on the calibration period."""
    input:
        unpack(get_study_inputs("calibrate_patches")),
        unpack(lambda wildcards: get_period_inputs(wildcards.period)),
        maps=list_maps(*HINDCAST.period),
    output:
        patch_rules=layout.get_patch_rules_path("{period}"),
    log:
        layout.get_log_path("calibrate_patches/{period}"),
    params:
        job=get_job("calibrate_patches"),
    resources:
        **get_resources(
            "calibrate_patches",
            base_mb=700,
            bytes_per_cell=12,
            base_minutes=10,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/calibrate_patches.py"


rule simulate_model:
    """Allocate the demand with the DINAMICA automaton, and by rank."""
    input:
        unpack(get_study_inputs("simulate_model")),
        unpack(lambda wildcards: get_period_inputs(HINDCAST.period)),
        maps=list_simulation_maps(),
        probability=get_flag(layout.get_probability_directory("{model}")),
        patch_rules=layout.get_patch_rules_path(HINDCAST.period),
    output:
        dinamica=layout.get_simulation_path("{model}", "dinamica"),
        ranked=layout.get_simulation_path("{model}", "ranked"),
    log:
        layout.get_log_path("simulate_model/{model}"),
    params:
        job=get_job("simulate_model"),
    resources:
        **get_resources(
            "simulate_model",
            base_mb=800,
            bytes_per_cell=30,
            bytes_per_cell_and_class=6,
            group_size=3,
            base_minutes=10,
            minutes_per_million_cells=0.3,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/simulate_model.py"
