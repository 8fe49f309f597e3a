"""The study file: its schema, loading, validation and the discovery of input files."""
