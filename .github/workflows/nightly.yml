name: Nightly
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  actions: read
  contents: read
defaults:
  run:
    shell: bash

jobs:
  run:
    # Set the repository's variable GPU_RUNNERS to true once the runners below exist.
    if: vars.GPU_RUNNERS == 'true'
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
        machine:
          - {label: nvidia, providers: "cpu,cuda,genai-cuda,webgpu"}
          - {label: directml, providers: "cpu,dml,genai-dml,webgpu"}
    runs-on: [self-hosted, "${{ matrix.machine.label }}"]
    timeout-minutes: 180
    env:
      EPDIFF: target/release/epdiff
      EPDIFF_MACHINE: ${{ matrix.machine.label }}
      PROVIDERS: ${{ matrix.machine.providers }}
      SHARD: ${{ matrix.shard }}/3
    steps:
      - uses: actions/checkout@v5
      - run: cargo build --locked --release --package epdiff
      - run: scripts/nightly "$PROVIDERS" --shard "$SHARD"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.machine.label }}-${{ matrix.shard }}
          path: reports/nightly
          if-no-files-found: error

  merge:
    needs: run
    if: always() && vars.GPU_RUNNERS == 'true'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95.0 --profile minimal && rustup default 1.95.0
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: tonight
      - name: Fetch the last night's report, if there is one
        continue-on-error: true
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          last=$(gh run list --workflow nightly.yml --status completed --limit 1 --json databaseId --jq '.[0].databaseId')
          gh run download "$last" --name report --dir last-night
      - name: Merge
        run: |
          against=()
          [ ! -e last-night/report.json ] || against=(--against last-night)
          cargo run --locked --quiet -- report tonight "${against[@]}"
      - if: always()
        run: cat reports/merged/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: report
          path: reports/merged
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: bundles
          path: tonight/*/bundles/*.zip
          if-no-files-found: ignore
