#!/usr/bin/env bash
# Runs the scheduler tier on a new kind cluster with Volcano, and deletes the cluster.
# KIND and KUBECTL name those programs; VOLCANO_MANIFEST is a path or URL to install from.
set -euo pipefail
cd "$(dirname "$0")/.."

volcano_version=v1.15.1
manifest=${VOLCANO_MANIFEST:-https://raw.githubusercontent.com/volcano-sh/volcano/$volcano_version/installer/volcano-development.yaml}
kubectl=${KUBECTL:-kubectl}

fail() {
	echo "e2e-kind: $*" >&2
	exit 1
}

if [[ -n ${KIND:-} ]]; then
	kind=("$KIND")
else
	docker info >/dev/null 2>&1 || fail "kind needs a running Docker engine, and 'docker info' finds none. 'make e2e' runs without one."
	kind=(go run sigs.k8s.io/kind@v0.33.0)
fi
command -v "$kubectl" >/dev/null || fail "$kubectl is not on PATH"

name=gangkit-e2e-$$
dir=$(mktemp -d)
export KUBECONFIG=$dir/kubeconfig # nothing below can reach the user's own clusters

clean_up() {
	local status=$?
	"${kind[@]}" delete cluster --name "$name" || status=1
	rm -rf "$dir"
	exit "$status"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

"${kind[@]}" create cluster --name "$name" --kubeconfig "$KUBECONFIG" --wait 5m
"$kubectl" apply --server-side --force-conflicts --filename "$manifest"
"$kubectl" wait deployment --all --namespace volcano-system --for condition=Available --timeout 5m
# The scheduler creates this queue, and the controller manager opens it.
"$kubectl" wait queues.scheduling.volcano.sh/default --for create --timeout 2m
"$kubectl" wait queues.scheduling.volcano.sh/default --for 'jsonpath={.status.state}=Open' --timeout 2m
"${MAKE:-make}" e2e-cluster E2E_KUBECONFIG="$KUBECONFIG" BACKEND=volcano
