name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # A runner promises only 14 GB, and PyTorch with its CUDA libraries takes about half of that.
      - name: Free disk space
        run: sudo rm -rf /usr/local/.ghcup /usr/share/dotnet /opt/hostedtoolcache/CodeQL
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run
        env:
          PIP_NO_CACHE_DIR: "1"
