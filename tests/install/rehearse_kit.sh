#!/usr/bin/env bash
# rehearse_kit.sh ARCHIVE PYTHON: a short rehearsal in another folder, with nothing but that Python.
set -euo pipefail
archive=$(realpath "$1")
python_folder=$(cd "$(dirname "$2")" && pwd)
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
tar -xf "$archive"
kit=$(realpath "$scratch")/polywell-kit

binaries=("$kit"/build/{bin/*,lib/*.so,_core.abi3.so})
"$root/tests/install/stands_alone.sh" "${binaries[@]}"
if ldd "${binaries[@]}" | grep '=>' | grep -vE "=> $kit/|lib(c|m|stdc\+\+|gcc_s)\.so"; then
  echo "the kit needs these from the machine" >&2
  exit 1
fi
# GoogleTest's messages may name the sources.
if strings "$kit"/build/bin/* | grep -F "$root/" | grep -vE '\.(cpp|h)$'; then
  echo "the kit's programs hold these paths into the checkout" >&2
  exit 1
fi

env -i PATH="$python_folder:/usr/bin:/bin" OUT="$scratch/out" \
  "$kit/run" --rehearse --variants=0,3 softmax_wide layer_norm_backward adamw
grep -q "The package loads $kit/" out/polywell-report.md
grep -q "^| layer_norm_backward | [0-9]" out/polywell-report.md
