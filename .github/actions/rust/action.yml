name: Install Rust
description: >-
  Installs the Rust version that Cargo.toml names. The runner's own version changes every few weeks, and a newer clippy
  can reject code that nobody has changed.
runs:
  using: composite
  steps:
    - shell: bash
      run: |
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' Cargo.toml)
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt --no-self-update
        rustup default "$version"
