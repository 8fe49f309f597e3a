name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    # Debian has the browsers as packages. The test cluster makes its own network namespace.
    container:
      image: python:3.15-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v7
      - run: .ci/run
      - run: make test-extended

  laptop:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      SCRIPTS: ${{ matrix.os == 'windows-latest' && '.venv/Scripts' || '.venv/bin' }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: python envs/install.py --dev
      - name: The demo
        run: '"$SCRIPTS/snakemake"'
      - name: The tests that need no Unix
        run: >-
          "$SCRIPTS/pytest" tests/allocation tests/demand tests/core tests/datasets tests/scenarios
          tests/metrics tests/models tests/trainers tests/workflow/test_portable.py
