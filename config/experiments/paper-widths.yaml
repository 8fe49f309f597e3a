# The paper's models when tuned, and at the paper's layer widths.
studies: [$LUCFLOW_REFERENCE_DATA/studies/pucallpa/paper.yaml]
variants:
  compact: {}
  tuned: {tuning: {trials: 6, use: true}}
  paper: {preset: paper}
