"""The stages of report.smk: the report, its figures and the provenance."""
