#!/usr/bin/env bash
# make_kit.sh PYTHON BUILD ARCHIVE [PIP_FLAG...]: builds the wheel with the tests, and packs the kit.
set -euo pipefail
cd "$(dirname "$0")/.."
python=$1 build=$2 archive=$3
shift 3
most_bytes=$((45 << 20))
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
kit=$(realpath "$scratch")/polywell-kit

# The kit is laid out as a checkout, whose build is the installed package.
"$python" -m pip install --quiet --no-build-isolation --no-deps --no-compile \
  --target "$kit/site-packages" -Cbuild-dir="$build" -Ccmake.define.POLYWELL_TESTS=ON \
  -Cbuild.targets='polywell_kit;polywell_command;core_stub;op_stubs' \
  -Cinstall.components='Unspecified;kit' "$@" .
rm -r "$kit/site-packages/bin" "$kit"/site-packages/*.dist-info/direct_url.json
ln -s site-packages/polywell "$kit/build"
tar --create --exclude=__pycache__ --exclude='*.cpp' --exclude='*.h' --exclude=CMakeLists.txt \
  LICENSE pyproject.toml benchmarks docs/kit.md examples kit tests | tar --extract -C "$kit"
mv "$kit/kit/run" "$kit/docs/kit.md" "$kit"
rmdir "$kit/docs"

# Every machine has the C and C++ runtimes. All else comes along: what the binaries link, and the
# reference BLAS, which the library tries last.
shopt -s nullglob
for blas in /usr/lib/*/blas/libblas.so.3; do cp --dereference "$blas" "$kit/build/lib"; done
for library in $(ldd "$kit"/build/{bin/*,lib/*.so} | awk '$2 == "=>" { print $3 }' | sort -u); do
  case $library in
    "$kit"/* | */lib[cm].so.* | */libdl.so.* | */libpthread.so.* | */librt.so.*) ;;
    */libstdc++.so.* | */libgcc_s.so.*) ;;
    *) cp --dereference "$library" "$kit/build/lib" ;;
  esac
done

mkdir -p "$(dirname "$archive")"
tar --create --sort=name --owner=0 --group=0 -C "$scratch" polywell-kit | xz -3 -T0 >"$scratch/packed"
bytes=$(stat --format=%s "$scratch/packed")
if ((bytes > most_bytes)); then
  echo "The kit has $((bytes >> 20)) MiB, and may have $((most_bytes >> 20))." >&2
  exit 1
fi
mv "$scratch/packed" "$archive"
echo "Wrote $archive, $((bytes >> 20)) MiB."
