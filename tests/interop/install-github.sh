#!/bin/sh
# Installs GitHub's published GraphQL schema, and graphql-js to run queries against it, into .cache/interop/github/.
set -eu
cd "$(dirname "$0")/../.."
folder=$PWD/.cache/interop/github
packages="@octokit/graphql-schema@15.26.1 graphql@16.11.0"

[ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ] || exit 0
# shellcheck disable=SC2086
npm install --ignore-scripts --no-audit --no-fund --prefix "$folder" $packages </dev/null
echo "$packages" >"$folder/installed"
