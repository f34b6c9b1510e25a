#!/bin/sh
# Packages the checkout in each way that users get it, into .cache/interop/packages/.
set -eu
# Every edit makes them stale, so spare a run that names other tests the wait.
case "$*" in *test_packages*) ;; *tests/interop/*) exit 0 ;; esac
cd "$(dirname "$0")/../.."
packages=$PWD/.cache/interop/packages
source=$PWD/.cache/interop/source.git
image=$PWD/.cache/interop/image

# A Debian with no Python, from the mirror that this machine uses.
if [ ! -e "$image/installed" ] && [ "$(id -u)" = 0 ] && command -v debootstrap >/dev/null; then
    suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' "Codename: $suite" | head -n 1)
    rm -rf "$image"
    debootstrap --variant=minbase "$suite" "$image" "$mirror" >/dev/null
    touch "$image/installed"
fi

# A repository of their own, so that uncommitted changes are tested too.
snapshot() {
    git --git-dir="$source" --work-tree=. -c user.name=tests -c user.email=tests@localhost "$@"
}
git init --quiet --bare "$source"
snapshot add --all
state=$(snapshot write-tree)
[ "$(cat "$packages/installed" 2>/dev/null)" != "$state" ] || exit 0
snapshot commit --quiet --allow-empty --no-gpg-sign --no-verify --message snapshot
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
install git "git+file://$source"
git clone --quiet "$source" "$packages/clone"
"$packages/clone/scripts/run" --version >/dev/null
echo "$state" >"$packages/installed"
