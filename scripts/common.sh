# shellcheck shell=bash
# Shared by the scripts in this directory. It changes to the root of the source tree.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
export MUSTER_TOOLS_DIR=${MUSTER_TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/muster}

# build PRESET [TARGET...]
build() {
  local preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING -DMUSTER_TOOLS_DIR="$MUSTER_TOOLS_DIR" >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" --target "${@:-all}"
}
