name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 5 * * 1" # A new release of a dependency can break a floor with no change of ours.

permissions:
  contents: read

jobs:
  tests:
    runs-on: ${{ matrix.system }}
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest]
        python: ["3.11", "3.15"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Give asv the branch that it tracks
        run: git show-ref --verify --quiet refs/heads/main || git branch main
      - if: matrix.python == '3.11' && runner.os == 'Linux'
        run: bash .ci/run
      - name: The README's two commands
        if: matrix.python != '3.11' || runner.os != 'Linux'
        run: |
          python3 -m venv .venv
          .venv/bin/pip install .
          .venv/bin/msbench run quickstart
          .venv/bin/pip install -e ".[dev]"
          .venv/bin/pytest -n 2

  dependencies:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install uv
      - run: python .ci/wheels.py
      - run: python .ci/floors.py

  benchmarks:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install asv virtualenv
      - name: Fail on a loss of speed, memory or accuracy
        # HEAD is the pull request merged into its base, so its first parent is that base.
        run: bench/compare HEAD^ HEAD
