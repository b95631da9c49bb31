#!/usr/bin/env bash
# Installs the package without extras in a new environment, and runs the README's example there.
# The source is a wheel of this checkout or, with the argument "git", its last commit by a git URL.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
"${PYTHON:-python3}" -m venv venv
if [ "${1:-wheel}" = git ]; then
    source="git+file://$root"
else
    venv/bin/python -m pip wheel -q --no-deps "$root"
    source=$(echo ./sda_jax-*.whl)
fi
venv/bin/python -m pip install -q --no-compile "$source"
sed -n '/^```python$/,/^```$/{/^```/!p}' "$root/README.md" > example.py
venv/bin/python example.py | grep "DSD regression on"
