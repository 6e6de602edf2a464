name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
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
      - run: make test
