"""The report, its figures, and the provenance."""


rule describe_drivers:
    """Tabulate the drivers' associations, and the models' response to each."""
    input:
        unpack(get_study_inputs("describe_drivers")),
        unpack(get_driver_description_inputs),
    output:
        association=layout.get_table_path("driver_association"),
        response=layout.get_table_path("response"),
    log:
        layout.get_log_path("describe_drivers"),
    params:
        job=get_job("describe_drivers"),
    resources:
        **get_resources(
            "describe_drivers",
            base_mb=1500,
            bytes_per_cell=6,
            mb_per_feature=10,
            base_minutes=30,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/describe_drivers.py"


rule provenance:
    """Record the settings, the input checksums and the package versions."""
    localrule: True
    input:
        unpack(get_study_inputs("provenance")),
        attributions=lambda wildcards: [
            layout.get_attribution_path(key)
            for key in get_settings("provenance", wildcards).sources
        ],
    output:
        provenance=layout.provenance_path,
    log:
        layout.get_log_path("provenance"),
    params:
        job=get_job("provenance"),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/write_provenance.py"


rule draw_maps:
    """Draw a scenario's maps for print."""
    input:
        unpack(get_study_inputs("draw_maps")),
        raster_metadata=layout.get_metadata_path(PROJECTION.origin),
        maps=list_maps(PROJECTION.origin),
        projection=get_flag(layout.get_projection_directory("{scenario}")),
    output:
        figure_directory=touch(get_flag(layout.get_figure_directory("maps/{scenario}"))),
    log:
        layout.get_log_path("draw_maps/{scenario}"),
    params:
        job=get_job("draw_maps"),
    resources:
        **get_resources(
            "draw_maps",
            base_mb=1500,
            bytes_per_cell=4,
            base_minutes=10,
            minutes_per_million_cells=0.1,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/draw_maps.py"


rule write_report:
    """Write report.html, its figures and the methods paragraph."""
    input:
        unpack(get_study_inputs("write_report")),
        unpack(get_report_inputs),
        maps=list_maps(*YEARS),
        raster_metadata=list_metadata_paths(HINDCAST.origin, YEARS[-1]),
        transitions=layout.get_transitions_path(HINDCAST.period),
        trend=layout.get_trend_path(PROJECTION.period),
        provenance=layout.provenance_path,
    output:
        page=mark_for_report(layout.report_path, category="Report", caption="../report/page.rst"),
        figure_directory=touch(get_flag(layout.get_figure_directory("report"))),
        methods=layout.methods_path,
    log:
        layout.get_log_path("write_report"),
    params:
        job=get_job("write_report"),
    resources:
        **get_resources(
            "write_report",
            base_mb=2000,
            bytes_per_cell=10,
            base_minutes=10,
            minutes_per_million_cells=0.2,
        ),
    conda:
        CONDA_ENVIRONMENT
    script:
        "../scripts/write_report.py"
