# Builds and runs the acceptance programs on each host, as a user there would. `.ci/run` has the full checks.
name: Hosts

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  acceptance:
    strategy:
      fail-fast: false
      matrix:
        host: [ubuntu-latest, macos-latest, windows-latest]
        rust: [stable, "1.94"]
    runs-on: ${{ matrix.host }}
    timeout-minutes: 60
    env:
      RUSTUP_TOOLCHAIN: ${{ matrix.rust }}
    steps:
      - uses: actions/checkout@v5

      - name: Install Rust
        run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --no-self-update

      # A stable toolchain for macOS must do with its own LLVM.
      - name: Install Homebrew's LLVM
        if: runner.os == 'macOS' && matrix.rust != 'stable'
        run: brew install llvm

      # Chocolatey runs LLVM's own installer, as winget does.
      - name: Install LLVM for Windows
        if: runner.os == 'Windows'
        run: choco upgrade llvm --yes --no-progress

      - name: Run the acceptance programs
        run: cargo test --locked -p halide-tests --test first --test language --test schedules --test frames

      - name: Test the runtime
        run: cargo test --locked -p halide-rt --test runtime

      - name: Sharpen a photograph
        run: cargo run --locked

      # This takes the host's C compiler and archiver, which on Windows are MSVC's.
      - name: Make a library for C
        run: cargo run --locked -p cargo-halide -- emit blur::default --manifest-path examples/Cargo.toml
