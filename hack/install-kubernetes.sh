#!/usr/bin/env bash
# Links kube-apiserver, etcd and kubectl into .tools/kubernetes, for the tests.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
version=1.34

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  assets=$(cd "$KUBEBUILDER_ASSETS" && pwd)
elif command -v micromamba >/dev/null; then
  assets=$tools/conda-kubernetes/bin
  if [[ ! -x $assets/etcd ]]; then
    micromamba create --quiet --yes --prefix "$tools/conda-kubernetes" --channel conda-forge \
      "kubernetes-server=$version.3" "kubernetes-client=$version.3"
    # The etcd of conda-forge is too old for this API server.
    go -C hack/tools build -ldflags=-s -o "$assets/etcd" go.etcd.io/etcd/server/v3
  fi
else
  assets=$(go -C hack/tools tool setup-envtest use "$version.x" --bin-dir "$tools/envtest" -p path)
fi

mkdir -p "$tools/kubernetes"
for program in kube-apiserver etcd kubectl; do
  if [[ ! -x $assets/$program ]]; then
    echo "$assets has no $program: point KUBEBUILDER_ASSETS at a directory with all of kube-apiserver, etcd and kubectl, or unset it" >&2
    exit 1
  fi
  ln -sf "$assets/$program" "$tools/kubernetes/$program"
done
