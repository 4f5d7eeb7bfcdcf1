#!/usr/bin/env bash
# python_environment.sh FOLDER [newest|oldest]: makes an environment for the Python tests, with the
# newest or the oldest PyTorch that the package supports, unless it is up to date.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=$1
release=${2:-newest}
oldest=2.10

requirements=$(<tests/python/requirements.txt)
case $release in
  newest) ;;
  oldest) requirements=$(sed "s/^torch==.*/torch==$oldest.*/" <<<"$requirements") ;;
  *)
    echo "usage: $0 FOLDER [newest|oldest]" >&2
    exit 2
    ;;
esac
cmp -s - "$environment/requirements.txt" <<<"$requirements" && exit

if [[ ! -x $environment/bin/python ]]; then
  echo "The Python tests need PyTorch, which will now be installed into $environment."
  if [[ $release == oldest ]] && command -v micromamba >/dev/null; then
    # conda-forge has a CPU-only build of it, a tenth the size of PyPI's with its CUDA libraries.
    micromamba create --yes --quiet --prefix "$environment" --channel conda-forge \
      python=3.11 pip "pytorch=$oldest.*=cpu_generic*"
  else
    scripts/install_dependencies.sh python
    python3 -m venv "$environment"
  fi
fi
"$environment/bin/python" -m pip install --quiet --requirement <(echo "$requirements")
echo "$requirements" >"$environment/requirements.txt"
