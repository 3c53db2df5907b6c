#!/usr/bin/env bash
# Installs a built wheel, and then the repository's git URL, and uses each outside the checkout.
set -euo pipefail
checkout=$PWD
bin=$checkout/.venv/bin
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

PATH=$bin:$PATH python -m build --installer uv --outdir "$scratch/dist" >"$scratch/build.log" 2>&1 ||
  { cat "$scratch/build.log"; exit 1; }
cd "$scratch"
for source in dist/*.whl "git+file://$checkout"; do
  # uv brings the wheel's dependencies from its cache. Duplex itself is left to pip, as in the README.
  "$bin/uv" venv --quiet --clear --python "$bin/python" env
  "$bin/uv" pip install --quiet --python env --constraints "$checkout/constraints.txt" dist/*.whl
  "$bin/uv" pip uninstall --quiet --python env duplex-agents
  "$bin/pip" --python env/bin/python install --quiet --constraint "$checkout/constraints.txt" "$source"
  env/bin/python "$checkout/tests/e2e/install/use_installed.py"
  echo "works: $source"
done
