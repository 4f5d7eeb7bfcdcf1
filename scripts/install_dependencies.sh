#!/usr/bin/env bash
# Installs what a Makefile target lacks: `build`, `lint`, `sanitizers`, `python`, `kit` or `cuda12`.
# It says so first.
set -euo pipefail
cd "$(dirname "$0")/.."

is_installed() { [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Each argument is a package, or alternatives such as "a|b", of which the first on offer is taken.
install_packages() {
  command -v dpkg-query >/dev/null || return 0 # Elsewhere, CMake names what is missing.
  local missing=() chosen=() choices package
  for choices in "$@"; do
    for package in ${choices//|/ }; do
      is_installed "$package" && continue 2
    done
    missing+=("$choices")
  done
  ((${#missing[@]})) || return 0

  echo "Polywell needs these packages, and will now install them with apt-get: ${missing[*]}"
  as_root apt-get update -qq
  for choices in "${missing[@]}"; do
    for package in ${choices//|/ }; do
      apt-cache show "$package" >/dev/null 2>&1 && break
    done
    chosen+=("$package")
  done
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${chosen[@]}"
}

has_cuda() {
  local root
  for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" /usr/local/cuda .deps/cuda/nvidia/cu13; do
    [[ -n $root && -f $root/include/cuda.h && -f $root/include/nvrtc.h ]] && return 0
  done
  return 1
}

# install_wheels FOLDER REQUIREMENT...
install_wheels() {
  python3 -m pip --version >/dev/null 2>&1 || install_packages python3-pip
  python3 -m pip install --quiet --upgrade --no-deps --target "$@"
}

install_cuda_wheels() {
  echo "No CUDA toolkit was found, so NVRTC and the CUDA headers will now be fetched from" \
    "NVIDIA's wheels into .deps/cuda."
  install_wheels .deps/cuda \
    'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-crt==13.0.*' \
    'nvidia-cuda-cccl==13.0.*' 'nvidia-nvtx==13.0.*' 'nvidia-curand==10.4.0.*'
}

case "${1:-}" in
  build)
    install_packages g++ cmake ninja-build ccache git pkgconf python3 libfmt-dev libspdlog-dev \
      libxxhash-dev libcli11-dev nlohmann-json3-dev libgtest-dev libgmock-dev libbenchmark-dev \
      'llvm-19-dev|llvm-20-dev|llvm-18-dev|llvm-dev' zlib1g-dev libzstd-dev \
      'libopenblas0|libopenblas0-pthread|libopenblas0-openmp' libdlpack-dev libminizip-dev
    has_cuda || install_cuda_wheels
    ;;
  lint) install_packages clang-format-19 clang-tidy-22 ;;
  sanitizers) install_packages clang-19 libclang-rt-19-dev libomp-19-dev llvm-19 ;;
  python) install_packages python3-venv python3-dev ;;
  kit) install_packages libblas3 xz-utils ;;
  cuda12)
    [[ -d .deps/cuda12/nvidia ]] && exit
    echo "NVRTC 12 will now be fetched from NVIDIA's wheel into .deps/cuda12."
    install_wheels .deps/cuda12 'nvidia-cuda-nvrtc-cu12==12.9.*'
    ;;
  *)
    echo "usage: $0 build|lint|sanitizers|python|kit|cuda12" >&2
    exit 2
    ;;
esac
