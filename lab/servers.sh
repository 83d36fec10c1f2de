# shellcheck shell=bash
# The images of the servers in examples/, under their stock names. Each is built only when it is asked
# for, and goes into the lab's engine, not into the node image.
# shellcheck source=lab/tags.sh
. "$SOURCES/tags.sh"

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
  add_user "$1" rabbitmq 999 /var/lib/rabbitmq
  install -d -o 999 -g 999 "$1"/{etc,var/log}/rabbitmq
  echo '[rabbitmq_management].' >"$1/etc/rabbitmq/enabled_plugins"
}

make_shop() {
  unpack_root "$1" nginx,python3,python3-pika,libc-bin
  echo 'nobody:x:65534:65534::/:/bin/false' >>"$1/etc/passwd"
  echo 'nogroup:x:65534:' >>"$1/etc/group"
}

# add_user ROOT NAME ID HOME
add_user() {
  echo "$2:x:$3:$3::$4:/bin/sh" >>"$1/etc/passwd"
  echo "$2:x:$3:" >>"$1/etc/group"
  install -d -o "$3" -g "$3" "$1$4"
}

# add_conda ROOT FOLDER PACKAGE...: the packages and what they need at run time, in FOLDER of the image.
add_conda() {
  micromamba create -qy -p "$1$2" --relocate-prefix "$2" --override-channels -c conda-forge "${@:3}"
  rm -rf "$1$2"/{conda-meta,include,lib/{*.a,python*},share/{doc,man,terminfo}}
}

make_kafka() {
  unpack_root "$1" bash,libc-bin
  mvn -q -B -f "$SOURCES/kafka.pom.xml" dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$1/opt/kafka/libs"
  add_java "$1" jdk.security.auth
}

make_mariadb() {
  unpack_root "$1" mariadb-server,galera-4,rsync,bash,libc-bin,coreutils,grep,sed,mawk,findutils,diffutils,iproute2,procps
  add_user "$1" mysql 999 /var/lib/mysql
  install -d -o 999 -g 999 "$1/run/mysqld"
  # Debian's own settings bind the server to loopback, which the stock image's do not.
  rm -rf "$1/etc/mysql"
}

make_mysql() {
  unpack_root "$1" libc-bin
  add_conda "$1" /opt/conda mysql-server=9.6.0 mysql-client=9.6.0
  add_user "$1" mysql 999 /var/lib/mysql
}

# conda-forge has no mongosh, so its forerunner answers to that name.
make_mongodb() {
  unpack_root "$1" libc-bin
  add_conda "$1" /opt/conda mongodb=8.3.7
  add_conda "$1" /opt/shell mongodb=4.2.11
  rm -f "$1"/opt/conda/bin/mongos "$1"/opt/shell/bin/mongo?*
  ln -s /opt/shell/bin/mongo "$1/usr/local/bin/mongosh"
  add_user "$1" mongodb 999 /data/db
}

# add_rabbitmq ROOT VERSION
add_rabbitmq() {
  unpack_root "$1" bash,libc-bin
  add_conda "$1" /opt/conda "rabbitmq-server=$2"
  add_user "$1" rabbitmq 999 /var/lib/rabbitmq
  echo '[rabbitmq_management].' >"$1/etc/enabled_plugins"
}

make_rabbitmq3() { add_rabbitmq "$1" 3.13.7; }

make_rabbitmq_newest() { add_rabbitmq "$1" 4.2.5; }

# `go install` refuses etcd's module, which replaces others.
make_etcd_newest() {
  local module=go.etcd.io/etcd/server/v3
  unpack_root "$1" libc-bin
  cd "$1/tmp" || return
  go mod init etcd
  go get "$module@v3.7.4"
  CGO_ENABLED=0 go build -ldflags='-s -w' -o "$1/usr/local/bin/etcd" "$module"
  rm go.{mod,sum}
}

# CloudNativePG's operator, with its manifest beside it.
make_cnpg() {
  local module=github.com/cloudnative-pg/cloudnative-pg version=1.30.2
  CGO_ENABLED=0 GOBIN=$1 go install -ldflags="-s -w -X $module/pkg/versions.buildVersion=$version" "$module/cmd/manager@v$version"
  mkdir "$1/operator"
  ln "$1/manager" "$1/operator/manager_amd64"
  cp "$(go env GOMODCACHE)/$module@v$version/releases/cnpg-$version.yaml" "$1"
}

make_cnpg_postgres() {
  unpack_root "$1" postgresql-17,bash,libc-bin
  add_user "$1" postgres 26 /var/lib/postgresql
  rm -rf "$1"/usr/lib/*/lib{LLVM,z3}* "$1"/usr/lib/postgresql/17/lib/{bitcode,llvmjit*}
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
  local tag changes=(-c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin') inputs=
  local conda='ENV PATH=/opt/conda/bin:/usr/local/bin:/usr/sbin:/usr/bin'
  tag=$(tag_of "$1") || { say "there is no server $1, only $SERVERS and nats:VERSION" && exit 2; }
  case $1 in
  nats:2.*)
    build_old_nats "${1#*:}"
    return
    ;;
  # Debian's own commands are wrappers that switch the user, which the stock image's do not.
  rabbitmq) changes=(-c 'ENV PATH=/usr/lib/rabbitmq/bin:/usr/sbin:/usr/bin HOME=/var/lib/rabbitmq LANG=C.UTF-8') ;;
  rabbitmq3 | rabbitmq_newest) changes=(-c "$conda HOME=/var/lib/rabbitmq LANG=C.UTF-8 RABBITMQ_MNESIA_BASE=/var/lib/rabbitmq/mnesia RABBITMQ_ENABLED_PLUGINS_FILE=/etc/enabled_plugins") inputs=$(declare -f add_rabbitmq) ;;
  kafka) changes=(-c 'ENV PATH=/opt/java/openjdk/bin:/usr/sbin:/usr/bin') inputs=$(cat "$SOURCES/kafka.pom.xml") ;;
  mysql) changes=(-c "$conda") ;;
  mongodb) changes=(-c "$conda") ;;
  cnpg) changes=(-c 'USER 65532:65532') ;;
  cnpg_postgres) changes=(-c 'ENV PATH=/usr/lib/postgresql/17/bin:/usr/sbin:/usr/bin' -c 'USER 26') ;;
  prometheus) changes+=(-c 'ENTRYPOINT ["/bin/prometheus"]') ;;
  esac
  step "$1" "$(declare -f unpack_root)$inputs"
  if ! is_built "$1-image" "$(cat "$LAB/built/$1") $tag" || ! docker image inspect "$tag" >/dev/null 2>&1; then
    tar -C "$LAB/$1" -c . | docker import "${changes[@]}" - "$tag" >/dev/null
    mark_built "$1-image" "$(cat "$LAB/built/$1") $tag"
  fi
}
