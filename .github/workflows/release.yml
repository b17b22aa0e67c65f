name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      matrix:
        include:
          - {os: ubuntu-24.04, platform: linux-x86_64}
          - {os: windows-2025, platform: windows-x86_64, suffix: .exe}
          - {os: macos-15, platform: macos-aarch64}
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          rust-toolchain: 1.95.0
          manylinux: "2_28"
          args: --release --out wheels
      - name: Try the wheel, and take the plain binary out of it
        env:
          BINARY: dist/epdiff-${{ matrix.platform }}${{ matrix.suffix }}
        run: |
          python -m pip install wheels/*.whl
          (cd "$RUNNER_TEMP" && epdiff run -p cpu)
          mkdir dist
          cp wheels/*.whl dist
          cp "$(python -c 'import shutil; print(shutil.which("epdiff"))')" "$BINARY"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: dist

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --generate-notes
