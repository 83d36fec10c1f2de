# shellcheck shell=bash
# Where the lab keeps its files, and how it knows what is already built.
export ZONEFALL_LAB=${ZONEFALL_LAB:-/var/tmp/zonefall-lab}
LAB=$ZONEFALL_LAB
NETNS=$(basename "$LAB")
export PATH=$SOURCES/bin:$LAB/bin:$PATH:/usr/sbin:/sbin
export DOCKER_HOST=unix://$LAB/docker.sock KUBECONFIG=$LAB/kubeconfig
unset DOCKER_CONTEXT DOCKER_TLS_VERIFY KIND_EXPERIMENTAL_PROVIDER

say() { printf 'lab: %s\n' "$*" >&2; }

# 4 is zonefall's exit code for a broken environment.
die() {
  say "$*"
  exit 4
}

# `ip netns exec` would remount /sys and hide the cgroups from dockerd.
inside() { nsenter --net="/run/netns/$NETNS" "$@"; }

# fingerprint PATH...: one hash of these files' names, kinds and contents, wherever they are checked out.
fingerprint() {
  local path
  for path; do
    tar -C "$(dirname "$path")" -c --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=go= \
      "$(basename "$path")"
  done | sha256sum | cut -d' ' -f1
}

is_built() { [ "$(cat "$LAB/built/$1" 2>/dev/null)" = "$2" ]; }

mark_built() {
  mkdir -p "$LAB/built"
  echo "$2" >"$LAB/built/$1"
}

# step NAME INPUT...: runs make_NAME on an empty $LAB/NAME, unless it has finished before with the same
# code and inputs. The mark is written last, so an interrupted step starts over.
step() {
  local name=$1 inputs status
  inputs=$({ declare -f "make_$name" && echo "$@"; } | sha256sum)
  if is_built "$name" "$inputs" && [ -d "$LAB/$name" ]; then return; fi
  say "building $name"
  rm -rf --one-file-system "$LAB/built/$name" "${LAB:?}/$name"
  mkdir -p "$LAB/$name" "$LAB/logs"
  # Testing the subshell with `if` or `||` would switch off `set -e` inside it.
  set +e
  (
    set -e
    "make_$name" "$LAB/$name"
  ) >"$LAB/logs/$name.log" 2>&1
  status=$?
  set -e
  if [ "$status" != 0 ]; then
    tail -n 20 "$LAB/logs/$name.log" >&2
    die "could not build $name; the whole log is $LAB/logs/$name.log"
  fi
  mark_built "$name" "$inputs"
}
