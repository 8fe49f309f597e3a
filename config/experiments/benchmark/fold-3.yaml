# The benchmark's long-range cases, fold 3 of 5. Regions that touch or are made alike share a fold.
name: benchmark-fold-3
studies:
  - $LUCFLOW_REFERENCE_DATA/studies/istanbul/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/itanhanga/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/lower-congo/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/nova-ubirata/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/pucallpa/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/valledupar/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/vaud/study.yaml
target: backtest
extra_baselines: [forest, weights-of-evidence]
# benchmarks/fit.py fits these to the other folds.
coefficients:
  demand: {intercept: -0.39, one_way: 1.19, reversal: -1.0, swap: 0.78, spread: 0.8}
  suitability: {model: 0.47, recent_change: 0.26, recent_flow: 0.27, tenure: 4.52, adjacency: 1.35, neighbourhood: 0.42}
