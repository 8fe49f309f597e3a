"""The stages of train.smk: training the models, and choosing the best."""
