#!/bin/sh
# Installs axe-core, and TypeScript for checking the UI's JSDoc types, into .cache/interop/axe/.
exec "$(dirname "$0")/npm-install.sh" axe axe-core@4.10.3 typescript@5.9.3
