#!/usr/bin/env bash
# stands_alone.sh BINARY...: none needs the system's fmt or spdlog, or offers its own to others.
set -euo pipefail
for binary; do
  dynamic=$(readelf --dynamic --dyn-syms --wide --demangle "$binary")
  if grep -E 'lib(fmt|spdlog)\.so|(fmt|spdlog)::' <<<"$dynamic"; then
    echo "$binary shares fmt or spdlog with the process" >&2
    exit 1
  fi
done
