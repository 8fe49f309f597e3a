# conda env create --file envs/environment.yaml, from the repository's root.
name: lucflow
channels:
  - conda-forge
dependencies:
  - python=3.15
  - immutables # it has no wheel, and pip would need a compiler
  - pip
  - pip:
      - --requirement requirements.txt
      - --editable ..
