# Records each state of main, checks it for drift, and publishes the manual with asv's site.
# The repository's Pages source must be set to "GitHub Actions".
name: Site

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      accept:
        description: Accept the drift of the benchmarks that match this regular expression

# One run at a time, each from the history that the last one left. By default only one run may wait,
# so a push would cancel a waiting manual run.
concurrency:
  group: site
  queue: max

permissions:
  contents: read

jobs:
  measure:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    outputs:
      drift: ${{ steps.history.outcome }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install ".[docs]" asv virtualenv
      - run: sphinx-build -W -d .asv/doctrees docs site
      - run: .ci/history-branch fetch
      - id: history
        continue-on-error: true # Drift is published first, and fails the run in its own job.
        env:
          ACCEPT: ${{ inputs.accept }}
        run: >
          bench/history .asv/history --machine github --accept="$ACCEPT"
          --commit-url "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/commit/"
      - run: mv .asv/history/html site/benchmarks
      - uses: actions/upload-artifact@v4
        with:
          name: history
          path: .asv/history
          include-hidden-files: true
          if-no-files-found: error
      - uses: actions/upload-pages-artifact@v3
        with:
          path: site

  # The jobs that may write install nothing and run no benchmark.
  keep:
    needs: measure
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: history
          path: .asv/history
      - run: .ci/history-branch push

  publish:
    needs: measure
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4

  drift:
    needs: measure
    if: needs.measure.outputs.drift == 'failure'
    runs-on: ubuntu-24.04
    permissions: {}
    steps:
      - run: |
          echo "::error::A benchmark failed, or is worse than at its anchor. See the log of 'measure'."
          exit 1
