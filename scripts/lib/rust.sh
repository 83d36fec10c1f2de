# shellcheck shell=bash
# Sourced from the repository's root: puts cargo on PATH, and names the debug build ZONEFALL.
command -v cargo >/dev/null || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
command -v cargo >/dev/null || {
  echo "error: building zonefall takes Rust 1.95 or later; get it from https://rustup.rs" >&2
  exit 4
}
# rustup may have been told not to fetch the toolchain of rust-toolchain.toml by itself.
if command -v rustup >/dev/null && ! cargo --version >/dev/null 2>&1; then
  rustup toolchain install --no-self-update >&2 || {
    echo "error: could not install the Rust toolchain that rust-toolchain.toml names" >&2
    exit 4
  }
fi
export ZONEFALL=${CARGO_TARGET_DIR:-$PWD/target}/debug/zonefall
