# A tag such as v1.2.3 publishes a GitHub release and the worker image.
# A run that is started by hand builds and tests the packages, and publishes nothing.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  # Each package is built on its own kind of computer, so that it can be run before it is published.
  package:
    name: package (${{ matrix.target }})
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/rust
      - name: Check that the tag names the version in Cargo.toml
        if: github.event_name == 'push'
        run: |
          version=$(cargo pkgid | sed 's/.*[#@]//')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "The tag is $GITHUB_REF_NAME, but Cargo.toml has version $version." >&2
            exit 1
          fi
      - if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install --yes musl-tools
      - run: scripts/package ${{ matrix.target }}
      - if: runner.os == 'Linux'
        run: scripts/test-package docker.io/library/python:3.13-bookworm
      - if: runner.os == 'macOS'
        run: scripts/test-package --no-docker
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: target/dist/
          if-no-files-found: error

  image:
    name: image (${{ matrix.arch }})
    if: github.event_name == 'push'
    needs: package
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, arch: amd64 }
          - { runner: ubuntu-24.04-arm, arch: arm64 }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      # This is the image that `ralphd image build` makes by default. ralphd knows its own images by the first label.
      # The second label links the image to this repository. The name of an image must be in lower case.
      - name: Build
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-${{ matrix.arch }}
          echo "IMAGE=$image" >>"$GITHUB_ENV"
          docker build --tag "$image" --label ralphd.source=built-in \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" worker-image
      - name: Push
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker push "$IMAGE"

  # This gives both images one name, and Docker then pulls the one that fits the computer.
  image-tags:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      packages: write
    steps:
      - name: Tag
        env:
          TOKEN: ${{ github.token }}
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          version=${GITHUB_REF_NAME#v}
          tags=(--tag "$image:$version")
          # A version with a hyphen, such as 1.2.3-rc.1, is a pre-release.
          [[ $version == *-* ]] || tags+=(--tag "$image:latest")
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx imagetools create "${tags[@]}" "$image:$version-amd64" "$image:$version-arm64"

  release:
    if: github.event_name == 'push'
    needs: package
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: packages
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          mkdir dist
          mv packages/*/ralphd-* dist
          cat packages/*/SHA256SUMS >dist/SHA256SUMS
          (cd dist && sha256sum --check SHA256SUMS)
          options=(--verify-tag --generate-notes)
          [[ $GITHUB_REF_NAME != *-* ]] || options+=(--prerelease)
          gh release create "$GITHUB_REF_NAME" "${options[@]}" dist/*
