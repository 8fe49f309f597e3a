# The benchmark at one step: each region's hindcast, which has no coefficient fitted across regions.
name: benchmark-one-step
studies:
  - $LUCFLOW_REFERENCE_DATA/corpus/bavaria/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/benin-city/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/bujumbura/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/bungo/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/cedar-creek/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/envigado/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/guadeloupe/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/houston/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/istanbul/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/itanhanga/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/kirindy-mite/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/lithuania/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/louisiana/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/lourenco/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/lower-congo/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/martinique/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/menabe/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/nova-ubirata/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/plum-island/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/porto-grande/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/potiribu/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/pucallpa/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/quang-tri/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/rionegro/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/santa-barbara/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/sao-lourenco/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/southern-goias/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/una/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/valledupar/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/vaud/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/vila-nova/study.yaml
  - $LUCFLOW_REFERENCE_DATA/studies/washington/study.yaml
  - $LUCFLOW_REFERENCE_DATA/corpus/wuhan-wsf/study.yaml
variants:
  default: {}
  weights-of-evidence: {models: [weights-of-evidence]}
