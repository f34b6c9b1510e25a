#!/bin/sh
# Installs rust-nostr, whose relay the sync tests use, into .cache/interop/rust-nostr/.
set -eu
cd "$(dirname "$0")/../.."
target=.cache/interop/rust-nostr
package=nostr-sdk==0.44.8
if [ "$(cat "$target/installed" 2>/dev/null)" != "$package" ]; then
    python -m pip install --quiet --upgrade --target "$target" "$package"
    echo "$package" >"$target/installed"
fi
