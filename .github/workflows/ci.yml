name: CI

on:
  push:
    branches: [main]
  pull_request:
  # A new Rust brings a new LLVM, whether or not anything here has changed.
  schedule:
    - cron: "17 3 * * 1"

permissions:
  contents: read

jobs:
  checks:
    strategy:
      fail-fast: false
      matrix:
        rust: [stable, beta]
    runs-on: ubuntu-latest
    timeout-minutes: 40
    env:
      RUSTUP_TOOLCHAIN: ${{ matrix.rust }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: .ci/run

  # Each architecture takes minutes over the whole suite, which is too long for .ci/run.
  amd:
    strategy:
      fail-fast: false
      matrix:
        arch: [gfx942, gfx1100]
        profile: [dev, release]
    runs-on: ubuntu-latest
    timeout-minutes: 40
    env:
      OMP_ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --locked --profile ${{ matrix.profile }} --test suite -- --ignored amd_code

  host-only:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      # The wrapper is a shell script, and these systems get no GPU code from it.
      - run: cargo --config "build.rustc-wrapper=''" test --locked --package omp-offload --examples

  gpu:
    # Code from a fork must not run on a machine of our own.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 40
    env:
      OMP_TARGET_OFFLOAD: mandatory
    steps:
      - uses: actions/checkout@v4
      - run: cargo test --locked
      - run: cargo test --locked --release
