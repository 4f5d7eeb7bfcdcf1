#!/usr/bin/env bash
# kit_environment.sh FOLDER: makes the environment that builds the kit's module, unless it is there.
# Python 3.12 or later builds it for the stable ABI, so that it also loads in every later one.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=$1
"$environment/bin/python" -c 'import nanobind, scikit_build_core' 2>/dev/null && exit

echo "The kit needs Python 3.12 or later, which will now be set up in $environment."
if python3 -c 'import sys; sys.exit(sys.version_info < (3, 12))'; then
  scripts/install_dependencies.sh python
  python3 -m venv "$environment"
elif command -v micromamba >/dev/null; then
  micromamba create --yes --quiet --prefix "$environment" --channel conda-forge python=3.12 pip
else
  python3 -m pip install --quiet --upgrade --target .deps/uv uv
  .deps/uv/bin/uv venv --quiet --seed --allow-existing --python 3.12 "$environment"
fi
"$environment/bin/python" -m pip install --quiet nanobind scikit-build-core
