# The paper's Table 8: probability_summary.csv.
studies: [$LUCFLOW_REFERENCE_DATA/studies/pucallpa/paper.yaml]
seeds: [0, 1, 2]
models: [conv-net]
variants:
  baseline: {}
  filter-5: {model_settings: {conv-net: {filter_size: 5}}}
  filter-7: {model_settings: {conv-net: {filter_size: 7}}}
  no-spatial-weight: {model_settings: {conv-net: {spatial_weight: false}}}
  average-pooling: {model_settings: {conv-net: {pooling: average}}}
