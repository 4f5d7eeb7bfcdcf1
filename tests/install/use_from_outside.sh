#!/usr/bin/env bash
# use_from_outside.sh package|fetch_content BUILD: builds and runs a program outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root/tests/install/consumer/CMakeLists.txt" "$root/examples/first_fusion.cpp" .
export POLYWELL_CACHE=off

if [[ $1 == package ]]; then
  cpack --config "$build/CPackConfig.cmake" -B packed
  mkdir moved
  tar -xf packed/polywell-*.tar.gz -C moved --strip-components=1
  moved/bin/polywell doctor
  cmake -B build -G Ninja -DCMAKE_PREFIX_PATH="$scratch/moved"
else
  cmake -B build -G Ninja -DPOLYWELL_URL="file://$root" \
    -DPOLYWELL_COMMIT="$(git -C "$root" rev-parse HEAD)" \
    "-D$(grep ^POLYWELL_CUDA_INCLUDE_DIR "$build/CMakeCache.txt")"
fi
cmake --build build -j"$(nproc)" --target first_fusion
build/first_fusion
