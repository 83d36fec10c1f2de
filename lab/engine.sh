# shellcheck shell=bash
# A Docker engine of the lab's own, in a network namespace with no way out.

engine_answers() { [ -S "$LAB/docker.sock" ] && timeout 20 docker version >/dev/null 2>&1; }

# dockerd, its containerd and their shims all name the lab's run folder. A pid file could name a stranger.
engine_processes() { grep -lsaF -f <(echo "$LAB/run") /proc/[0-9]*/cmdline | cut -d/ -f3 | only_engine_programs; }

only_engine_programs() {
  local pid
  while read -r pid; do
    case $(cat "/proc/$pid/comm" 2>/dev/null) in dockerd | containerd | containerd-shim) echo "$pid" ;; esac
  done
}

# The cgroups of the lab's containers, children first.
container_cgroups() {
  local container
  for container in "$LAB"/docker/containers/*; do
    find /sys/fs/cgroup/{,*/}docker/"${container##*/}" -depth -type d 2>/dev/null || true
  done
}

# A process that waits for a stalled disk cannot be killed, and the disk would keep its loop device.
thaw_disks() {
  local image device
  for image in "$LAB"/docker/volumes/*/_data/zonefall-disk.img; do
    for device in $(losetup --noheadings --output NAME --associated "$image" 2>/dev/null); do
      # shellcheck disable=SC2016 # The inner shell expands it.
      unshare --mount sh -c 'mount "$0" /mnt && fsfreeze --unfreeze /mnt' "$device" 2>/dev/null || true
    done
  done
}

# Ends whatever an engine that died has left running, and removes its files.
clear_remains() {
  local cgroup
  thaw_disks
  { engine_processes || true; } | xargs -r kill -KILL 2>/dev/null || true
  while read -r cgroup; do
    xargs -r -a "$cgroup/cgroup.procs" kill -KILL 2>/dev/null || true
    # A frozen process dies only once it is thawed.
    [ ! -f "$cgroup/freezer.state" ] || echo THAWED >"$cgroup/freezer.state" || true
  done < <(container_cgroups)
  # The service of a slow disk may have frozen it again before it died.
  thaw_disks
  for _ in {1..50}; do
    container_cgroups | xargs -r rmdir 2>/dev/null && break
    sleep 0.2
  done
  ip netns delete "$NETNS" 2>/dev/null || rm -f "/run/netns/$NETNS"
  rm -rf --one-file-system "${LAB:?}"/{run,docker.sock,dockerd.pid,kubeconfig}
}

remove_containers() {
  # A slow disk would be frozen again at once.
  docker ps -q | xargs -r -I{} docker exec {} systemctl stop zonefall-slow-disk 2>/dev/null || true
  thaw_disks
  docker ps -aq | xargs -r docker rm -fv >/dev/null
  docker volume prune -af >/dev/null
}

start_engine() {
  if engine_answers && inside true 2>/dev/null; then return; fi
  say "starting the engine"
  clear_remains
  ip netns add "$NETNS"
  ip -n "$NETNS" link set lo up
  mkdir -p "$LAB/logs"
  # In a mount namespace of its own, the engine's mounts end with it however it ends. It must not keep
  # the caller's folder or descriptors: one of them is the lab's lock.
  (
    cd /
    for descriptor in /proc/"$BASHPID"/fd/*; do
      descriptor=${descriptor##*/}
      [ "$descriptor" -le 2 ] || exec {descriptor}>&-
    done
    inside setsid -f unshare --mount --propagation slave dockerd --host "$DOCKER_HOST" \
      --data-root "$LAB/docker" --exec-root "$LAB/run" --pidfile "$LAB/dockerd.pid"
  ) </dev/null >"$LAB/logs/dockerd.log" 2>&1
  local deadline=$((SECONDS + 90))
  until engine_answers; do
    [ "$SECONDS" -lt "$deadline" ] || die "the engine did not start; see $LAB/logs/dockerd.log"
    sleep 0.2
  done
  # Any container here outlived its engine, so its cluster is dead.
  remove_containers
}

stop_engine() {
  local pid
  if engine_answers; then
    remove_containers
    pid=$(cat "$LAB/dockerd.pid")
    kill "$pid"
    for _ in {1..150}; do
      [ -e "$LAB/dockerd.pid" ] || break
      sleep 0.2
    done
  fi
  clear_remains
}
