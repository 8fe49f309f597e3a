"""The stages of project.smk: the projections of the scenarios and the backtest."""
