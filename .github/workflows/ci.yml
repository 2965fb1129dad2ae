name: ci

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

# The tests install the packages that they need.
env:
  AS_ROOT: sudo --preserve-env env HOME=/home/runner PATH=/home/runner/.cargo/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

jobs:
  check:
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.cells.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - id: cells
        run: echo "matrix=$(cargo xtask matrix)" >>"$GITHUB_OUTPUT"
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: $AS_ROOT .ci/run

  cell:
    name: ${{ matrix.name }}
    needs: check
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.check.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: $AS_ROOT cargo xtask test --all "$FILTER"
        env:
          FILTER: ${{ matrix.filter }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: junit-${{ matrix.name }}
          path: target/junit.xml

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: cell
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - run: cargo xtask dist --format tar --format oci --format deb --format rpm
      - run: cargo xtask repro --against dist --format tar --format oci --format deb --format rpm
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file CHANGELOG.md dist/*
        env:
          GH_TOKEN: ${{ github.token }}
