#!/bin/sh
# npm-install.sh NAME PACKAGE@VERSION...  installs these into .cache/interop/NAME/, unless they are there.
set -eu
folder=$(cd "$(dirname "$0")/../.." && pwd)/.cache/interop/$1
shift

[ "$(cat "$folder/installed" 2>/dev/null)" != "$*" ] || exit 0
npm install --ignore-scripts --no-audit --no-fund --prefix "$folder" "$@" </dev/null
echo "$*" >"$folder/installed"
