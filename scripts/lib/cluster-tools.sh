# shellcheck shell=bash
# Fetches kind, kubectl and helm from their makers, if they are not on PATH.
KIND_VERSION=v0.33.0
# The version of that kind's default node image.
KUBECTL_VERSION=v1.37.0
HELM_VERSION=v4.2.0

fetch_failed() {
  echo "with-cluster: $*; try again, or install that tool yourself" >&2
  exit 4
}

sha256_of() { if command -v sha256sum >/dev/null; then sha256sum "$1"; else shasum -a 256 "$1"; fi; }

# fetch_tool NAME VERSION URL CHECKSUM_SUFFIX [PATH_IN_ARCHIVE]
fetch_tool() {
  local name=$1 url=$3 folder=${XDG_CACHE_HOME:-$HOME/.cache}/zonefall/tools/$1-$2 partial published actual
  if command -v "$name" >/dev/null; then return; fi
  if [ ! -x "$folder/$name" ]; then
    echo "with-cluster: fetching $name $2" >&2
    mkdir -p "$folder"
    partial=$(mktemp "$folder/partial.XXXXXX")
    if ! curl -fsSL --retry 3 -o "$partial" "$url" || ! published=$(curl -fsSL --retry 3 "$url$4"); then
      rm -f "$partial"
      fetch_failed "could not fetch $url"
    fi
    actual=$(sha256_of "$partial")
    if [ "${actual%% *}" != "${published%% *}" ]; then
      rm -f "$partial"
      fetch_failed "$url does not match its published checksum"
    fi
    if [ -n "${5:-}" ]; then
      tar -xzOf "$partial" "$5" >"$partial.program"
      mv "$partial.program" "$partial"
    fi
    chmod 755 "$partial"
    mv "$partial" "$folder/$name"
  fi
  export PATH=$folder:$PATH
}

provide_cluster_tools() {
  local os arch
  os=$(uname -s | tr '[:upper:]' '[:lower:]')
  arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  fetch_tool kind "$KIND_VERSION" \
    "https://github.com/kubernetes-sigs/kind/releases/download/$KIND_VERSION/kind-$os-$arch" .sha256sum
  fetch_tool kubectl "$KUBECTL_VERSION" "https://dl.k8s.io/release/$KUBECTL_VERSION/bin/$os/$arch/kubectl" .sha256
  fetch_tool helm "$HELM_VERSION" "https://get.helm.sh/helm-$HELM_VERSION-$os-$arch.tar.gz" .sha256sum "$os-$arch/helm"
}
