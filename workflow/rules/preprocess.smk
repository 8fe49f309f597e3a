"""The study's check, and the rules that bring its files and public data onto one grid."""


rule check_study:
    """Validate the study's files, then move stale results to set-aside/. Stale jobs wait for it."""
    localrule: True
    input:
        unpack(get_check_inputs),
    output:
        update(touch(lucflow_run.checked_flag)),
    log:
        layout.get_log_path("check_study"),
    params:
        job=lambda wildcards: lucflow_run.build_check_job(),
    message:
        "{params.job.notice}"
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/check_study.py"


rule fetch:
    """Download a public source onto the grid. It is local, as compute nodes are often offline."""
    localrule: True
    input:
        unpack(get_study_inputs("fetch")),
    output:
        raster=layout.get_source_path("{source}"),
        attribution=layout.get_attribution_path("{source}"),
    log:
        layout.get_log_path("fetch/{source}"),
    params:
        job=get_job("fetch"),
        download_directory=layout / "work/downloads/{source}",
    priority: 1
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/fetch_source.py"


rule derive_slope:
    """Compute the slope of the fetched elevation."""
    input:
        unpack(get_study_inputs("derive_slope")),
        elevation=layout.get_source_path("elevation"),
    output:
        slope=layout.get_source_path("slope"),
    log:
        layout.get_log_path("derive_slope"),
    params:
        job=get_job("derive_slope"),
    resources:
        **get_resources("derive_slope", base_mb=600, minutes_per_million_cells=0.1),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/derive_slope.py"


rule classify:
    """Classify one year's imagery from its labelled samples."""
    input:
        unpack(get_study_inputs("classify")),
    output:
        raster=layout.get_classified_map_path("{year}"),
        accuracy=layout.get_accuracy_path("{year}"),
    log:
        layout.get_log_path("classify/{year}"),
    params:
        job=get_job("classify"),
    resources:
        **get_resources(
            "classify",
            base_mb=1500,
            bytes_per_cell=12,
            base_minutes=10,
            minutes_per_million_cells=0.5,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/classify_imagery.py"


rule tabulate_classification:
    """Join the years' classification accuracies."""
    localrule: True
    input:
        unpack(get_study_inputs("tabulate_classification")),
        accuracies=[layout.get_accuracy_path(year) for year in YEARS],
    output:
        table=layout.get_table_path("classification"),
    log:
        layout.get_log_path("tabulate_classification"),
    params:
        job=get_job("tabulate_classification"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/tabulate_classification.py"


rule check_sources:
    """Check the fetched and classified layers as the user's own. All later stale jobs wait for it."""
    localrule: True
    input:
        source_files=plan.inputs.source_layers,
        stamps=get_stamps(is_current=False),
    output:
        update(touch(lucflow_run.sources_checked_flag)),
    log:
        layout.get_log_path("check_sources"),
    params:
        job=lambda wildcards: lucflow_run.build_source_check_job(),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/check_sources.py"


rule prepare_maps:
    """Read the maps before the test date. They alone set the hindcast's grid and legend."""
    input:
        unpack(get_study_inputs("prepare_maps")),
    output:
        maps=list_maps(*HINDCAST.observed_years),
        raster_metadata=list_metadata_paths(*HINDCAST.observed_years),
    log:
        layout.get_log_path("prepare_maps"),
    params:
        job=get_job("prepare_maps"),
    resources:
        **get_resources(
            "prepare_maps",
            base_mb=600,
            bytes_per_cell=8,
            minutes_per_million_cells=0.1,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/prepare_maps.py"


# Read the test date's map apart, so that nothing of it reaches a model. Two maps have none.
use rule prepare_maps as prepare_test_map with:
    input:
        unpack(get_study_inputs("prepare_test_map")),
        base_raster_metadata=layout.get_metadata_path(HINDCAST.origin),
    output:
        maps=list_maps(*YEARS[len(HINDCAST.observed_years) :]),
        raster_metadata=list_metadata_paths(*YEARS[len(HINDCAST.observed_years) :]),
    log:
        layout.get_log_path("prepare_test_map"),
    params:
        job=get_job("prepare_test_map"),
    resources:
        **get_resources(
            "prepare_test_map",
            base_mb=600,
            bytes_per_cell=8,
            minutes_per_million_cells=0.1,
        ),


rule write_maps:
    """Write the maps as used, with their styles."""
    input:
        unpack(get_study_inputs("write_maps")),
        maps=list_maps(*YEARS),
        raster_metadata=list_metadata_paths(*YEARS),
    output:
        rasters=[layout.get_prepared_map_path(year) for year in YEARS],
    log:
        layout.get_log_path("write_maps"),
    params:
        job=get_job("write_maps"),
    resources:
        **get_resources(
            "write_maps",
            base_mb=600,
            bytes_per_cell=2,
            minutes_per_million_cells=0.1,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/write_maps.py"


rule tabulate_change:
    """Tabulate the observed transitions, areas and intensities."""
    input:
        unpack(get_study_inputs("tabulate_change")),
        maps=list_maps(*YEARS),
        raster_metadata=list_metadata_paths(*YEARS),
        transitions=lambda wildcards: [
            layout.get_transitions_path(period)
            for period in get_settings("tabulate_change", wildcards).periods
        ],
    output:
        tables=list_tables(*CHANGE_TABLES),
    log:
        layout.get_log_path("tabulate_change"),
    params:
        job=get_job("tabulate_change"),
    resources:
        **get_resources(
            "tabulate_change",
            base_mb=500,
            bytes_per_cell=8,
            bytes_per_cell_and_map=1,
            minutes_per_million_cells=0.1,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/tabulate_change.py"


rule prepare_driver:
    """Resample, interpolate or measure the distance to one date of one driver."""
    input:
        unpack(get_study_inputs("prepare_driver")),
        raster_metadata=layout.get_metadata_path(HINDCAST.origin),
        maps=list_maps(HINDCAST.origin),
    output:
        array=layout.get_driver_path("{driver}"),
        summary=layout.get_driver_summary_path("{driver}"),
        raster=layout.get_feature_path("{driver}"),
    log:
        layout.get_log_path("prepare_driver/{driver}"),
    params:
        job=get_job("prepare_driver"),
    resources:
        **get_resources(
            "prepare_driver",
            base_mb=1200,
            bytes_per_cell=3,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/prepare_driver.py"


rule prepare_imagery:
    """Resample and normalise one year's imagery."""
    input:
        unpack(get_study_inputs("prepare_imagery")),
        raster_metadata=lambda wildcards: layout.get_metadata_path(
            get_settings("prepare_imagery", wildcards).metadata_year
        ),
        maps=lambda wildcards: list_maps(get_settings("prepare_imagery", wildcards).map_year),
    output:
        array=layout.get_image_path("{year}"),
        summary=layout.get_image_summary_path("{year}"),
    log:
        layout.get_log_path("prepare_imagery/{year}"),
    params:
        job=get_job("prepare_imagery"),
    resources:
        **get_resources(
            "prepare_imagery",
            base_mb=1200,
            bytes_per_cell=7,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/prepare_imagery.py"
