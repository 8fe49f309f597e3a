"""The stages of experiments.smk: the paper's tuning, ablation and figures."""
