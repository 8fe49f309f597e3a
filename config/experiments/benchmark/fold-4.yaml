# The benchmark's long-range cases, fold 4 of 5. Regions that touch or are made alike share a fold.
name: benchmark-fold-4
studies:
  - $LUCFLOW_REFERENCE_DATA/studies/bungo/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/envigado/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/houston/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/louisiana/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/quang-tri/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/rionegro/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/southern-goias/study.yaml
target: backtest
extra_baselines: [forest, weights-of-evidence]
# benchmarks/fit.py fits these to the other folds.
coefficients:
  demand: {intercept: -0.41, one_way: 1.06, reversal: -0.83, swap: 0.98, spread: 0.8}
  suitability: {model: 0.47, recent_change: 0.25, recent_flow: 0.28, tenure: 4.31, adjacency: 1.33, neighbourhood: 0.43}
