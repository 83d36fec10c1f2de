# shellcheck shell=bash
# Sourced from the repository's root: puts cargo on PATH, and names the debug build ZONEFALL.
command -v cargo >/dev/null || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
command -v cargo >/dev/null || {
  echo "error: building zonefall takes Rust 1.95 or later; get it from https://rustup.rs" >&2
  exit 4
}
export ZONEFALL=${CARGO_TARGET_DIR:-$PWD/target}/debug/zonefall
