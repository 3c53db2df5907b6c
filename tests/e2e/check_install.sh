#!/usr/bin/env bash
# Installs a built wheel, and then the repository's git URL, and uses each outside the checkout.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

.venv/bin/python -m build --outdir "$scratch/dist" >"$scratch/build.log" 2>&1 || { cat "$scratch/build.log"; exit 1; }
cd "$scratch"
for source in dist/*.whl "git+file://$checkout"; do
  "$checkout/.venv/bin/python" -m venv --clear env
  env/bin/pip install --quiet --constraint "$checkout/constraints.txt" "$source"
  env/bin/python "$checkout/tests/e2e/use_installed.py"
  echo "works: $source"
done
