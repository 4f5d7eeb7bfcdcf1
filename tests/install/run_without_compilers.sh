#!/usr/bin/env bash
# run_without_compilers.sh BUILD: a C program, built by pkg-config against a moved installation,
# runs a bundle on the CPU and the simulator, where neither LLVM nor NVRTC can be loaded.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export POLYWELL_CACHE=off
cmake --install "$1" --prefix installed >/dev/null
mv installed moved

printf 'size N = 8\ninput x: f32[N, 4]\ny = softmax(erfinv(x / 2), -1)\noutput y\n' >rows.pw
moved/bin/polywell compile rows.pw --arch sm_80,cpu --size N=1,64 -o rows.plan >/dev/null
find moved -name libpolywell_llvm.so -delete
export POLYWELL_NVRTC=$scratch/absent
PKG_CONFIG_PATH=$(dirname "$(find "$scratch/moved" -name polywell.pc)")
export PKG_CONFIG_PATH
read -ra flags < <(pkg-config --cflags --libs polywell)
cc -std=c99 -pedantic -Werror "$root/examples/run_bundle.c" "${flags[@]}" -o run_bundle

for device in cpu sim; do
  for rows in 1 200; do
    test "$(./run_bundle rows.plan $device $rows)" = "The sum of y is $rows"
  done
  if ./run_bundle rows.pw $device 2>/dev/null; then
    echo "a compiler for $device is still within reach" >&2
    exit 1
  fi
done
