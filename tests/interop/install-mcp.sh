#!/bin/sh
# Installs the official MCP SDK, which test_tools.py drives as an outside client, into .cache/interop/mcp/.
set -eu
cd "$(dirname "$0")/../.."
venv=$PWD/.cache/interop/mcp
packages="mcp==2.4.1"

[ "$(cat "$venv/installed" 2>/dev/null)" != "$venv $packages" ] || exit 0
python -I -m venv --clear "$venv"
"$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --only-binary :all: "$packages"
echo "$venv $packages" >"$venv/installed"
