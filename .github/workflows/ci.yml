name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95.0 --profile default && rustup default 1.95.0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  # The other tests need Linux's software GPU.
  elsewhere:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {os: windows-2025, providers: "cpu,openvino,genai-cpu"}
          - {os: macos-15, providers: "cpu,genai-cpu"}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    env:
      EPDIFF_PROVIDERS: ${{ matrix.providers }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: cargo test --locked --package epdiff --lib --test catalog --test properties --test parsers --test docs
