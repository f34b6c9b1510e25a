#!/bin/sh
# Installs GitHub's published GraphQL schema, and graphql-js to run queries against it, into .cache/interop/github/.
exec "$(dirname "$0")/npm-install.sh" github @octokit/graphql-schema@15.26.1 graphql@16.11.0
