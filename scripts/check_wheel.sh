#!/usr/bin/env bash
# Builds the wheel, installs it alone in a new environment, and runs the README's example there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
"${PYTHON:-python3}" -m venv venv
venv/bin/python -m pip wheel -q --no-deps "$root"
venv/bin/python -m pip install -q --no-compile ./sda_jax-*.whl
sed -n '/^```python$/,/^```$/{/^```/!p}' "$root/README.md" > example.py
venv/bin/python example.py | grep "DSD regression on"
