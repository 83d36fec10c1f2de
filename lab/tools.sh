# shellcheck shell=bash
# Collects the programs and root file systems that the lab is made of. Needs the package registries.
KUBERNETES=1.34.3
KIND=0.33.0
# The version in that kind's node image.
CONTAINERD=2.3.4
HELM=4.2.0
HELMFILE=1.5.2
VAULT=2.0.1
NATS=2.15.3

install_host_packages() {
  local missing=() pair
  for pair in mmdebstrap:mmdebstrap iptables:iptables nft:nftables ip:iproute2 containerd:containerd runc:runc \
    mvn:maven javac:default-jdk-headless pip3:python3-pip; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ "${#missing[@]}" != 0 ] || return 0
  command -v apt-get >/dev/null || die "the lab is built from Debian's packages, and this machine has no apt-get"
  say "installing ${missing[*]}"
  mkdir -p "$LAB/logs"
  {
    # An install that was cut short blocks every later one.
    dpkg --configure -a
    apt-get update -qq || true # One unreachable third-party source is no reason to give up.
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends debian-archive-keyring "${missing[@]}"
  } >"$LAB/logs/apt.log" 2>&1 || die "could not install ${missing[*]}; see $LAB/logs/apt.log"
}

# In namespaces of its own, so that no package's install script can reach the host's processes or mounts.
bootstrap() { unshare --mount --pid --fork --kill-child --mount-proc mmdebstrap "$@"; }

make_conda() {
  rmdir "$1"
  micromamba create -qy -p "$1" --override-channels -c conda-forge "kubernetes-"{server,node,client}"=$KUBERNETES" \
    "kubernetes-helm=$HELM" "vault=$VAULT" coredns
}

# Apart from the rest, since the node image does not depend on it.
make_helmfile() {
  rmdir "$1"
  micromamba create -qy -p "$1" --override-channels -c conda-forge --no-deps "helmfile=$HELMFILE"
}

# The node's root file system, and beside it the Debian 13 programs that run elsewhere.
make_debian() {
  local deb
  # shellcheck disable=SC2016 # mmdebstrap passes the root as $1.
  bootstrap --variant=minbase \
    --include=systemd,dbus,runc,containernetworking-plugins,iptables,nftables,iproute2,conntrack \
    --include=ethtool,kmod,procps,mount,curl,ca-certificates,socat \
    --customize-hook='chroot "$1" sh -c "cd /srv && apt-get download docker.io docker-cli etcd-server"' \
    trixie "$1/node"
  for deb in "$1"/node/srv/*.deb; do
    dpkg -x "$deb" "$1/programs"
    rm "$deb"
  done
}

# Packages that are only unpacked lack what their install scripts would have made.
unpack_root() {
  local root=$1 dir
  bootstrap --variant=extract --include="libc6,libstdc++6,zlib1g,busybox-static,$2" trixie "$root"
  mkdir -p "$root"/{usr/local/bin,tmp,root}
  chmod 1777 "$root/tmp"
  for dir in bin sbin lib lib64; do [ -e "$root/$dir" ] || ln -s "usr/$dir" "$root/$dir"; done
  chroot "$root" /usr/bin/busybox --install -s /usr/bin
  echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
  echo 'root:x:0:' >"$root/etc/group"
  rm -rf "$root"/usr/share/{doc,man,locale} "$root"/var/{cache,lib}/apt
}

make_base() {
  local tool
  unpack_root "$1" iptables,nftables,conntrack
  for tool in {ip,ip6}tables{,-save,-restore}; do ln -sf xtables-nft-multi "$1/usr/sbin/$tool"; done
}

make_python() {
  unpack_root "$1" python3,bash,libc-bin
  ln -s /usr/bin/python3 "$1/usr/local/bin/python3"
  ln -s /usr/bin/python3 "$1/usr/local/bin/python"
  chroot "$1" /usr/bin/python3 -m compileall -q /usr/lib/python3.13
}

# go_install FOLDER PACKAGE@VERSION...
go_install() { CGO_ENABLED=0 GOBIN=$1 go install -ldflags='-s -w' "${@:2}"; }

make_kind() { go_install "$1" "sigs.k8s.io/kind@v$KIND"; }

make_containerd() {
  go_install "$1" github.com/containerd/containerd/v2/cmd/{containerd,containerd-shim-runc-v2,ctr}"@v$CONTAINERD"
}

make_nats() { go_install "$1" "github.com/nats-io/nats-server/v2@v$NATS"; }

# add_java ROOT MODULE: a Java runtime, with one module beside the usual ones.
add_java() {
  "$(dirname "$(realpath "$(command -v javac)")")/jlink" --output "$1/opt/java/openjdk" --no-man-pages \
    --add-modules "java.se,jdk.attach,jdk.crypto.ec,jdk.management,jdk.net,jdk.unsupported,$2"
  "$1/opt/java/openjdk/bin/java" -Xshare:dump
}

make_cassandra() {
  mvn -q -B -f "$SOURCES/stores/cassandra.pom.xml" dependency:copy-dependencies -DincludeScope=runtime \
    -DoutputDirectory="$1/opt/cassandra/lib"
  "$(dirname "$(realpath "$(command -v javac)")")/jlink" --output "$1/opt/java/openjdk" --no-man-pages \
    --add-modules java.se,jdk.attach,jdk.crypto.ec,jdk.management,jdk.naming.rmi,jdk.net,jdk.unsupported
  "$1/opt/java/openjdk/bin/java" -Xshare:dump
  # The Maven artifact has no cqlsh.
  pip3 install -q --no-deps --no-compile --only-binary=:all: --python-version 3.13 --target "$1/opt/cassandra/pylib" \
    cqlsh==6.2.2 cassandra-driver==3.29.3 wcwidth==0.2.13
}

collect_tools() {
  local jobs=() job failed=
  command -v micromamba >/dev/null || die "micromamba is missing; see https://mamba.readthedocs.io"
  command -v go >/dev/null || die "go is missing; see https://go.dev/doc/install"
  install_host_packages
  # kind mounts this into every node.
  mkdir -p /lib/modules "$LAB/bin"

  {
    step conda "$KUBERNETES" "$HELM" "$VAULT"
    step helmfile "$HELMFILE"
  } &
  jobs+=($!)
  step debian &
  jobs+=($!)
  {
    step base "$(declare -f unpack_root)"
    step python "$(declare -f unpack_root)"
  } &
  jobs+=($!)
  {
    step nats "$NATS"
    step kind "$KIND"
    step containerd "$CONTAINERD"
  } &
  jobs+=($!)
  step cassandra "$(fingerprint "$SOURCES/stores/cassandra.pom.xml")" &
  jobs+=($!)
  for job in "${jobs[@]}"; do wait "$job" || failed=yes; done
  [ -z "$failed" ] || exit 4

  ln -sf "$LAB"/conda/bin/{kubectl,helm} "$LAB"/helmfile/bin/helmfile \
    "$LAB"/debian/programs/usr/{bin/docker,sbin/dockerd,sbin/docker-proxy} "$LAB/bin"
}
