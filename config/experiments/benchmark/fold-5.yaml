# The benchmark's long-range cases, fold 5 of 5. Regions that touch or are made alike share a fold.
name: benchmark-fold-5
studies:
  - $LUCFLOW_REFERENCE_DATA/corpus/bujumbura/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/cedar-creek/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/guadeloupe/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/martinique/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/santa-barbara/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/sao-lourenco/study.yaml
target: backtest
extra_baselines: [forest, weights-of-evidence]
# benchmarks/fit.py fits these to the other folds.
coefficients:
  demand: {intercept: -0.35, one_way: 1.02, reversal: -0.82, swap: 0.99, spread: 0.7}
  suitability: {model: 0.46, recent_change: 0.27, recent_flow: 0.22, tenure: 5.41, adjacency: 1.76, neighbourhood: 0.53}
