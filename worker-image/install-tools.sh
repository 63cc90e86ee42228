#!/bin/sh
# Installs what most projects need to build and test.
set -eu

set -- build-essential ca-certificates curl file git git-lfs jq less netbase openssh-client pkg-config procps \
    python-is-python3 python3 python3-dev python3-pip python3-venv ripgrep tzdata unzip xz-utils zip
command -v npm >/dev/null || set -- "$@" nodejs npm

apt-get update
DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb

# Docker Desktop shows mounted folders as root's, whoever runs.
git config --system --add safe.directory '*'

# Any uid can work here, but ssh and Node's os.userInfo() want a name for it.
# These are the first users of macOS and Linux, and the one that stands in for root.
for id in 501 502 1000 1001 1002 65532; do
    getent passwd "$id" >/dev/null ||
        useradd --uid "$id" --gid users --no-log-init --no-create-home --home-dir /tmp/worker \
            --shell /bin/bash --key UID_MIN=500 --key UID_MAX=65533 "worker$id"
done
