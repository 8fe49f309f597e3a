"""What the models learn from a period: its transitions, and the patches around sampled cells."""


checkpoint select_transitions:
    """Select the transitions to model. They determine which training jobs there are."""
    localrule: True
    input:
        unpack(get_study_inputs("select_transitions")),
        raster_metadata=lambda wildcards: layout.get_metadata_path(get_origin(wildcards.period)),
        maps=lambda wildcards: list_training_maps(get_settings("select_transitions", wildcards)),
    output:
        transitions=layout.get_transitions_path("{period}"),
    log:
        layout.get_log_path("select_transitions/{period}"),
    params:
        job=get_job("select_transitions"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/select_transitions.py"


rule extract_patches:
    """Hold out validation blocks, and sample the patches' centres. Training cuts the windows."""
    input:
        unpack(get_study_inputs("extract_patches")),
        unpack(lambda wildcards: get_period_inputs(wildcards.period)),
        maps=list_patch_maps,
    output:
        samples=layout.get_samples_path("{period}"),
    log:
        layout.get_log_path("extract_patches/{period}"),
    params:
        job=get_job("extract_patches"),
    resources:
        **get_resources(
            "extract_patches",
            base_mb=600,
            bytes_per_cell=16,
            mb_per_transition=3,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/extract_patches.py"
