"""The stages of patches.smk: the transitions to model, and the sampled cells."""
