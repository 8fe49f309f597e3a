"""The results directory: its layout, its manifests, and the readers of its files."""
