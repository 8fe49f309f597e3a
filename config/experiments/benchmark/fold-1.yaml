# The benchmark's long-range cases, fold 1 of 5. Regions that touch or are made alike share a fold.
name: benchmark-fold-1
studies:
  - $LUCFLOW_REFERENCE_DATA/corpus/bavaria/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/kirindy-mite/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/lithuania/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/menabe/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/potiribu/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/una/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/washington/study.yaml
target: backtest
extra_baselines: [forest, weights-of-evidence]
# benchmarks/fit.py fits these to the other folds.
coefficients:
  demand: {intercept: -0.41, one_way: 1.22, reversal: -0.94, swap: 0.93, spread: 0.7}
  suitability: {model: 0.45, recent_change: 0.34, recent_flow: 0.34, tenure: 4.53, adjacency: 1.34, neighbourhood: 0.37}
