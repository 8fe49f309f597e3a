"""The stages of simulate.smk: the hindcast's probabilities and simulated maps."""
