#!/bin/sh
# Installs the outside Nostr and Buzz clients that test_clients*.py drive, into .cache/interop/clients/.
set -eu
cd "$(dirname "$0")/../.."
clients=$PWD/.cache/interop/clients
python_packages="buzzkit==0.3.1 nostr-sdk==0.44.8"
npm_packages="nostr-tools@2.26.1"

wanted="$clients $python_packages $npm_packages"
[ "$(cat "$clients/installed" 2>/dev/null)" != "$wanted" ] || exit 0
mkdir -p "$clients"

# buzzkit needs Python 3.12 or later.
recent_python() {
    for python in python3.12 python3.13 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.1[23]*/bin/python \
        "$clients/python/bin/python"; do
        if "$python" -I -c 'import ensurepip' 2>/dev/null; then return; fi
    done
    if ! command -v micromamba >/dev/null; then
        echo "buzzkit needs Python 3.12 or 3.13: put one of them, or micromamba, on PATH." >&2
        exit 1
    fi
    micromamba create --quiet --yes --prefix "$clients/python" --channel conda-forge python=3.12
}

recent_python
"$python" -I -m venv --clear "$clients/venv"
# shellcheck disable=SC2086
"$clients/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --only-binary :all: $python_packages
npm install --ignore-scripts --no-audit --no-fund --prefix "$clients" $npm_packages </dev/null
echo "$wanted" >"$clients/installed"
