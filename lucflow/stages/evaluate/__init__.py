"""The stages of evaluate.smk: the scores of the hindcast and the backtest."""
