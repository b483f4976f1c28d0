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
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: .ci/run
        env:
          UV_TORCH_BACKEND: cpu # PyTorch without CUDA
          CHROMIUM: /usr/bin/google-chrome # Ubuntu's own chromium is a snap
