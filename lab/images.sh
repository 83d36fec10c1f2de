# shellcheck shell=bash
# Builds the node image lab/node. The control plane's and the stores' images are inside it under their
# stock names, so that no node ever asks a registry.

# import_root FOLDER TAG
import_root() {
  tar -C "$1" -c . | docker import -c 'ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin' - "$2"
}

# pack BASE TAG ITEM...: BASE with more in it. An item is a Dockerfile instruction, or FILE[:FOLDER] to
# add, by default to /usr/local/bin.
pack() {
  local tag=$2 container item changes=()
  container=$(docker create "$1" sh)
  shift 2
  for item; do
    case $item in
    /*:*) docker cp -qL "${item%%:*}" "$container:${item#*:}" ;;
    /*) docker cp -qL "$item" "$container:/usr/local/bin/" ;;
    *) changes+=(-c "$item") ;;
    esac
  done
  docker commit "${changes[@]}" "$container" "$tag"
  docker rm -v "$container"
  PACKED+=("$tag")
}

pack_control_plane() {
  local image
  for image in $("$LAB/conda/bin/kubeadm" config images list --kubernetes-version "$KUBERNETES"); do
    case $image in
    */etcd:*) pack lab/base "$image" "$LAB/debian/programs/usr/bin/etcd:/usr/bin/" "$SOURCES/control-plane/etcd" ;;
    # This CoreDNS is older than kubeadm's Corefile, so it reads its own.
    */coredns:*)
      pack lab/base "$image" "$LAB/conda/bin/coredns" "$SOURCES/control-plane/Corefile:/" \
        'ENTRYPOINT ["sh", "-c", "exec coredns -conf /Corefile"]'
      ;;
    */pause:*) pack lab/base "$image" 'ENTRYPOINT ["sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]' ;;
    *) pack lab/base "$image" "$LAB/conda/bin/$(basename "${image%:*}")" ;;
    esac
  done
}

# store_tree NAME USER UID GID FOLDER...: a store's own files, its user, and the folders that user owns.
store_tree() {
  local tree=$WORK/$1 user=$2 uid=$3 gid=$4 folder
  cp -R "$SOURCES/stores/$1" "$tree"
  shift 4
  mkdir -p "$tree/etc"
  { cat "$LAB/python/etc/passwd" && echo "$user:x:$uid:$gid::/home/$user:/bin/sh"; } >"$tree/etc/passwd"
  { cat "$LAB/python/etc/group" && echo "$user:x:$gid:"; } >"$tree/etc/group"
  chmod -R a+rX "$tree"
  for folder; do
    mkdir -p "$tree$folder"
    # `docker cp` gives every file to root.
    chmod -R a+rwX "$tree$folder"
  done
}

# The tags are the ones in stack/values.yaml.
pack_stores() {
  pack lab/python python:3.13-slim 'CMD ["python3"]'

  store_tree cassandra cassandra 999 999 /etc/cassandra /var/{lib,log}/cassandra /home/cassandra
  pack lab/python cassandra:5.0.9 "$LAB/cassandra/.:/" "$WORK/cassandra/.:/" \
    'ENV CASSANDRA_HOME=/opt/cassandra CASSANDRA_CONF=/etc/cassandra JAVA_HOME=/opt/java/openjdk' \
    'ENV PATH=/opt/cassandra/bin:/opt/java/openjdk/bin:/usr/local/bin:/usr/sbin:/usr/bin' \
    'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["cassandra", "-f"]'

  pack lab/python "nats:$NATS-alpine" "$LAB/nats/nats-server" "$SOURCES/stores/nats/.:/" \
    'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["nats-server", "--config", "/etc/nats/nats-server.conf"]'

  store_tree openbao openbao 100 1000 /openbao/{config,file,logs} /home/openbao
  pack lab/python quay.io/openbao/openbao:2.5.5 "$LAB/conda/bin/vault" "$WORK/openbao/.:/" 'USER openbao' \
    'ENTRYPOINT ["docker-entrypoint.sh"]' 'CMD ["server", "-dev", "-dev-no-store-token"]'
}

make_images() {
  local node=$1/node builder
  WORK=$1 PACKED=()
  import_root "$LAB/base" lab/base
  import_root "$LAB/python" lab/python
  pack_control_plane
  pack_stores

  cp -a "$LAB/debian/node" "$node"
  cp -R "$SOURCES/node/." "$node"
  cp -L "$LAB"/conda/bin/kube{let,adm,ctl} "$LAB"/containerd/* "$node/usr/bin"
  printf 'v%s' "$KUBERNETES" >"$node/kind/version"
  mkdir -p "$node/etc/kubernetes/manifests"
  printf '[Journal]\nReadKMsg=no\n' >"$node/etc/systemd/journald.conf"
  chroot "$node" systemctl --root / -q enable containerd kubelet pod-routes volume-{provisioner,reclaimer}
  # These would act on the host's kernel or terminals.
  chroot "$node" systemctl --root / -q mask systemd-{binfmt,sysctl,modules-load,logind,random-seed}.service \
    proc-sys-fs-binfmt_misc.automount systemd-journald-audit.socket getty.target

  builder=$(docker run -d --privileged --network none "$(tar -C "$node" -c . | docker import -)" containerd)
  docker exec "$builder" timeout 60 sh -c 'until [ -S /run/containerd/containerd.sock ]; do sleep 0.2; done'
  docker save "${PACKED[@]}" | docker exec -i "$builder" ctr -n k8s.io images import --no-unpack -
  # Docker copies all of /var for each new node, so the layers live elsewhere and /var holds links.
  docker exec "$builder" sh -ec 'cd /var/lib/containerd/io.containerd.content.v1.content/blobs/sha256
    mkdir /kind/blobs && mv ./* /kind/blobs && ln -s /kind/blobs/* .'
  docker stop "$builder"
  docker commit -c 'ENV container=docker' -c 'STOPSIGNAL SIGRTMIN+3' -c 'CMD []' \
    -c 'ENTRYPOINT ["/usr/local/bin/entrypoint"]' "$builder" lab/node
  docker rm "$builder"
  docker image prune -f
  rm -rf --one-file-system "${1:?}"/*
}

build_images() {
  step images "$(fingerprint "$SOURCES"/{images.sh,control-plane,node,stores})" \
    "$(cat "$LAB"/built/{conda,debian,containerd,base,python,nats,cassandra})"
}
