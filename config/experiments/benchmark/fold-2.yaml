# The benchmark's long-range cases, fold 2 of 5. Regions that touch or are made alike share a fold.
name: benchmark-fold-2
studies:
  - $LUCFLOW_REFERENCE_DATA/corpus/benin-city/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/lourenco/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/plum-island/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/porto-grande/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/vila-nova/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/wuhan-wsf/study.yaml
target: backtest
extra_baselines: [forest, weights-of-evidence]
# benchmarks/fit.py fits these to the other folds.
coefficients:
  demand: {intercept: -0.29, one_way: 1.06, reversal: -0.51, swap: 0.65, spread: 0.7}
  suitability: {model: 0.44, recent_change: 0.28, recent_flow: 0.35, tenure: 3.31, adjacency: 1.71, neighbourhood: 0.41}
