# Sourced by the other scripts, after they set $root. Writes only to stderr, and never changes directory.

fail() {
    echo "$*" >&2
    exit 1
}

find_python() {
    for name in python3 python3.13 python3.12 python3.11 python; do
        if "$name" -I -c 'import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null
        then
            echo "$name"
            return
        fi
    done
    fail "buzznode needs Python 3.11, 3.12 or 3.13 on PATH, with its venv module (Debian: python3-venv)."
}

venv_pip() {
    "$venv/bin/python" -I -m pip --quiet --disable-pip-version-check "$@"
}

# Keeps an environment that works. One that was moved or copied still points at its old place.
make_venv() {
    if ! grep -qF "$venv" "$venv/bin/pip" 2>/dev/null || ! venv_pip --version >/dev/null 2>&1; then
        python=$(find_python)
        "$python" -I -m venv --clear "$venv"
    fi
}

wanted_state() {
    echo "$venv"
    cat "$pins" "$root/pyproject.toml" | cksum
}

is_ready() {
    [ -x "$venv/bin/python" ] && [ "$(cat "$venv/installed-state" 2>/dev/null)" = "$(wanted_state)" ]
}

# In place, so that a node already running from this environment keeps the packages that did not change.
install_pins() {
    echo "Installing pinned packages into $venv"
    make_venv
    venv_pip install --only-binary :all: --no-deps --requirement "$pins" ||
        fail "Could not install the packages in $pins. This step needs a package index, or PIP_FIND_LINKS."
    venv_pip install --no-deps --no-build-isolation --editable "$root"
    dropped=$(cut -d= -f1 "$pins" | grep -vxFf /dev/stdin "$venv/installed-names" 2>/dev/null || true)
    [ -z "$dropped" ] || venv_pip uninstall --yes $dropped
    cut -d= -f1 "$pins" >"$venv/installed-names"
    wanted_state >"$venv/installed-state"
}

# bootstrap FOLDER LOCK: sets $venv to an environment that holds the project and the lock's packages.
bootstrap() {
    venv=$root/$1
    pins=$root/scripts/requirements/$2
    is_ready || (
        # Two first runs at once take turns, where flock exists.
        if command -v flock >/dev/null; then flock 9; fi
        is_ready || install_pins
    ) 9<"$pins" </dev/null >&2
}
