#!/bin/sh
# Installs axe-core, and TypeScript for checking the UI's JSDoc types, into .cache/interop/axe/.
set -eu
cd "$(dirname "$0")/../.."
folder=$PWD/.cache/interop/axe
packages="axe-core@4.10.3 typescript@5.9.3"

[ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ] || exit 0
# shellcheck disable=SC2086
npm install --ignore-scripts --no-audit --no-fund --prefix "$folder" $packages </dev/null
echo "$packages" >"$folder/installed"
