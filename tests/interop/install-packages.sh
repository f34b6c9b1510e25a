#!/bin/sh
# Packages the checkout in the three ways that users get it, into .cache/interop/packages/.
set -eu
# Every edit makes them stale, so spare a run that names other tests the wait.
case "$*" in *test_packages*) ;; *tests/interop/*) exit 0 ;; esac
cd "$(dirname "$0")/../.."
root=$PWD
packages=$root/.cache/interop/packages

state=$(git rev-parse HEAD; git ls-files -co --exclude-standard buzznode build schema.sql pyproject.toml | xargs cat | cksum)
[ "$(cat "$packages/installed" 2>/dev/null)" != "$state" ] || exit 0
rm -rf "$packages"
mkdir -p "$packages/binary/bin"

install() {
    python -m venv "$packages/$1"
    "$packages/$1/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: --no-binary buzznode \
        --constraint scripts/requirements/run.txt "$2"
}

scripts/build
cp dist/buzznode "$packages/binary/bin/"
python -m hatchling build --target wheel --directory "$packages" >/dev/null
install wheel "$packages"/buzznode-*.whl
install git "git+file://$root"
git clone --quiet . "$packages/clone"
"$packages/clone/scripts/run" --version >/dev/null
echo "$state" >"$packages/installed"
