name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: .ci/run
        env:
          CHROMIUM: /usr/bin/google-chrome # Ubuntu's own chromium is a snap

  oldest:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    env:
      SCIPY_ARRAY_API: 1
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install uv
      - run: uv pip install --system --resolution lowest-direct --only-binary :all: --no-binary flowio -r pyproject.toml
      # Newer releases of these two warn about the oldest scikit-learn and matplotlib.
      - run: uv pip install --system . "pytest<9" "pyparsing<3.3" xlsxwriter
      - run: pytest
