# shellcheck shell=bash
# The images of the servers in examples/, under their stock names. Each is built only when it is asked
# for, and goes into the lab's engine, not into the node image.

make_postgres() {
  unpack_root "$1" postgresql-17,patroni,python3-psycopg2,bash,libc-bin
  echo 'postgres:x:101:103::/home/postgres:/bin/sh' >>"$1/etc/passwd"
  echo 'postgres:x:103:' >>"$1/etc/group"
  # The compiler for queries is half of the image, and nothing here needs it.
  rm -rf "$1"/usr/lib/*/lib{LLVM,z3}* "$1"/usr/lib/postgresql/17/lib/{bitcode,llvmjit*}
  chroot "$1" /usr/bin/python3 -m compileall -q /usr/lib/python3.13 /usr/lib/python3/dist-packages/patroni
}

make_valkey() { unpack_root "$1" valkey-server,valkey-sentinel; }

make_etcd() { unpack_root "$1" etcd-server,etcd-client; }

make_prometheus() { unpack_root "$1" prometheus; }

make_rabbitmq() {
  unpack_root "$1" rabbitmq-server,bash,libc-bin
  echo 'rabbitmq:x:999:999::/var/lib/rabbitmq:/bin/sh' >>"$1/etc/passwd"
  echo 'rabbitmq:x:999:' >>"$1/etc/group"
  mkdir -p "$1"/{etc,var/lib,var/log}/rabbitmq
  chown 999:999 "$1"/var/{lib,log}/rabbitmq
  echo '[rabbitmq_management].' >"$1/etc/rabbitmq/enabled_plugins"
}

make_shop() {
  unpack_root "$1" nginx,python3,python3-pika,libc-bin
  echo 'nobody:x:65534:65534::/:/bin/false' >>"$1/etc/passwd"
  echo 'nogroup:x:65534:' >>"$1/etc/group"
}

# build_old_nats VERSION: as in the stock image, there is nothing in it but the server.
build_old_nats() {
  docker image inspect "nats:$1" >/dev/null 2>&1 && return
  say "building nats:$1"
  NATS=$1 make_nats "$LAB/nats-$1" >"$LAB/logs/nats-$1.log" 2>&1 ||
    die "could not build NATS $1; see $LAB/logs/nats-$1.log"
  tar -C "$LAB/nats-$1" -c nats-server | docker import -c 'ENTRYPOINT ["/nats-server"]' - "nats:$1" >/dev/null
}

# build_server NAME
build_server() {
  local tag changes=(-c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin')
  case $1 in
  nats:2.*)
    build_old_nats "${1#*:}"
    return
    ;;
  postgres) tag=ghcr.io/zalando/spilo-17:4.0-p2 ;;
  valkey) tag=valkey/valkey:8.1 ;;
  etcd) tag=quay.io/coreos/etcd:v3.5.16 ;;
  # Debian's own commands are wrappers that switch the user, which the stock image's do not.
  rabbitmq) tag=rabbitmq:4.0.5-management changes=(-c 'ENV PATH=/usr/lib/rabbitmq/bin:/usr/sbin:/usr/bin HOME=/var/lib/rabbitmq LANG=C.UTF-8') ;;
  shop) tag=shop:dev ;;
  prometheus) tag=prom/prometheus:v2.53.3 changes+=(-c 'ENTRYPOINT ["/bin/prometheus"]') ;;
  *) say "there is no server $1, only postgres, valkey, etcd, prometheus, rabbitmq, shop and nats:VERSION" && exit 2 ;;
  esac
  step "$1" "$(declare -f unpack_root)"
  if ! is_built "$1-image" "$(cat "$LAB/built/$1") $tag" || ! docker image inspect "$tag" >/dev/null 2>&1; then
    tar -C "$LAB/$1" -c . | docker import "${changes[@]}" - "$tag" >/dev/null
    mark_built "$1-image" "$(cat "$LAB/built/$1") $tag"
  fi
}
