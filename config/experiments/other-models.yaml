# The hindcasts of the models that are not among the defaults.
studies:
  - $LUCFLOW_REFERENCE_DATA/studies/plum-island/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/pucallpa/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/istanbul/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/envigado/study.yaml
models: [weights-of-evidence, forest, geo-net, conv-net, cdae-net, cdae-forest, field-net]
