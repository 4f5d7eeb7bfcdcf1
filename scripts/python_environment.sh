#!/usr/bin/env bash
# python_environment.sh FOLDER: makes the environment of the Python tests, unless it is up to date.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=$1
requirements=tests/python/requirements.txt
cmp -s "$requirements" "$environment/requirements.txt" && exit

if [[ ! -x $environment/bin/python ]]; then
  echo "The Python tests need PyTorch, which will now be installed into $environment."
  if command -v micromamba >/dev/null; then
    # conda-forge has a CPU-only build, a tenth the size of PyPI's with its CUDA libraries.
    micromamba create --yes --quiet --prefix "$environment" --channel conda-forge \
      python=3.11 pip 'pytorch=2.10.*=cpu_generic*'
  else
    scripts/install_dependencies.sh python
    python3 -m venv "$environment"
  fi
fi
"$environment/bin/python" -m pip install --quiet --requirement "$requirements"
cp "$requirements" "$environment/requirements.txt"
