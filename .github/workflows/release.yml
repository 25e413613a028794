# Packs the npm package for each platform. A tag attaches the tarballs to a draft release; nothing goes to a registry.
name: Release

on:
  push:
    tags: ['v*']
  workflow_dispatch:

permissions:
  contents: read

jobs:
  pack:
    strategy:
      fail-fast: false
      matrix:
        # The oldest Ubuntu, since a binary needs the glibc that it was built with.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel, windows-2025, windows-11-arm]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
          package-manager-cache: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: cargo xtask npm
      - name: Install the tarballs, and compile a model
        run: |
          mkdir "$RUNNER_TEMP/user" && cp target/npm/*.tgz "$RUNNER_TEMP/user" && cd "$RUNNER_TEMP/user"
          npm install --ignore-scripts ./*.tgz
          node_modules/.bin/webnnc compile "$GITHUB_WORKSPACE/crates/webnnc/tests/cases/conv_asymmetric_pads/model.onnx"
      - name: Keep one copy of the package that all platforms share
        if: matrix.os != 'ubuntu-22.04'
        run: rm target/npm/webnnc-[0-9]*.tgz
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/npm/*.tgz

  release:
    if: github.ref_type == 'tag'
    needs: pack
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" ./*.tgz --draft --verify-tag --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
