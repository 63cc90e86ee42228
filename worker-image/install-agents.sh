#!/bin/sh
# Installs agent CLIs from their makers' packages: install-agents.sh claude codex@latest pi@1.10.0
# A version is the package's. Without one, it is the version that ralphd's adapter was written for.
set -eu

# from_pypi PACKAGE DEFAULT_VERSION PROGRAM_IN_PACKAGE
from_pypi() {
    requirement="$1==${version:-$2}"
    [ "$version" != latest ] || requirement=$1
    rm -rf "/opt/agents/$name"
    python3 -m pip install --no-deps --no-cache-dir --no-compile --only-binary :all: --progress-bar off \
        --target "/opt/agents/$name" "$requirement"
    chmod a+rx "/opt/agents/$name/$3"
    ln -sf "/opt/agents/$name/$3" "/usr/local/bin/$name"
}

# from_npm PACKAGE DEFAULT_VERSION
from_npm() {
    # The base image's Node may be too old for the agent. Without --engine-strict, npm would only warn.
    npm install --global --engine-strict --no-audit --no-fund "$1@${version:-$2}" || {
        echo "npm could not install $name. This image has Node $(node --version). If $name needs a newer one," \
            "build on a base that has it, with: ralphd image build --base IMAGE" >&2
        exit 1
    }
}

# Nothing that root's runs leave in a home folder belongs in the image.
scratch=$(mktemp -d)
export npm_config_cache="$scratch/npm" PIP_ROOT_USER_ACTION=ignore

for agent in "$@"; do
    name=${agent%%@*}
    version=${agent#"$name"}
    version=${version#@}
    case $name in
    claude) from_pypi claude-agent-sdk 0.2.205 claude_agent_sdk/_bundled/claude ;;
    codex) from_pypi openai-codex-cli-bin 0.167.0 codex_cli_bin/bin/codex ;;
    opencode) from_npm opencode-ai 1.19.5 ;;
    pi) from_npm @earendil-works/pi-coding-agent 1.10.0 ;;
    amp) from_npm @ampcode/cli latest ;;
    *)
        echo "'$name' is not an agent; use claude, codex, opencode, pi or amp" >&2
        exit 2
        ;;
    esac
    HOME=$scratch "$name" --version
done

rm -rf "$scratch"
