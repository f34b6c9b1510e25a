name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          # The oldest Linux on offer, since a binary needs a glibc at least as new as its builder's.
          - { runner: ubuntu-22.04, asset: buzznode-linux-x86_64 }
          - { runner: macos-14, asset: buzznode-macos-arm64 }
          - { runner: windows-2022, asset: buzznode-windows-x86_64.exe }
    runs-on: ${{ matrix.runner }}
    defaults:
      run:
        shell: bash
    env:
      ASSET: ${{ matrix.asset }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - name: Build
        run: |
          python -m pip install --only-binary :all: --no-deps --requirement scripts/requirements/dev.txt
          python -m pip install --no-deps --no-build-isolation --editable .
          pyinstaller --noconfirm --workpath .cache/pyinstaller build/buzznode.spec
          mv dist/buzznode* "$ASSET"
      - name: Run the demo
        run: cd "$RUNNER_TEMP" && "$GITHUB_WORKSPACE/$ASSET" demo --headless
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.asset }}
          path: ${{ matrix.asset }}

  publish:
    needs: build
    runs-on: ubuntu-22.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum buzznode-* > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --title "$GITHUB_REF_NAME" --notes "" buzznode-* SHA256SUMS
