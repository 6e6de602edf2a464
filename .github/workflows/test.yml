name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.10", "3.12"] # the oldest that taskkit takes, and the newest that writes ONNX
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # tools/check_release.py installs each release from history
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: sudo apt-get update && sudo apt-get install -y poppler-utils
      - run: make test

  # These lack the tuned layers and ranks, or paddle2onnx, which much of the suite uses.
  first-run:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {system: windows-latest, python: "3.12"}
          - {system: macos-latest, python: "3.12"}
          - {system: ubuntu-24.04, python: "3.13"}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
      - run: python -m pip install ".[cpu]" pytest
      - run: python -m pytest tests/test_first_run.py
