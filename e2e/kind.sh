#!/usr/bin/env bash
# Runs the scheduler tier on a new kind cluster with Volcano, and deletes the cluster.
# KIND and KUBECTL name those programs; VOLCANO_MANIFEST is a path or URL to install from.
# After a failure, the cluster's logs are in E2E_LOGS.
set -euo pipefail
cd "$(dirname "$0")/.."

volcano_version=v1.15.1
manifest=${VOLCANO_MANIFEST:-https://raw.githubusercontent.com/volcano-sh/volcano/$volcano_version/installer/volcano-development.yaml}
kubectl=${KUBECTL:-kubectl}
# The newest Kubernetes that this Volcano release supports.
node_image=kindest/node:v1.35.0@sha256:452d707d4862f52530247495d180205e029056831160e22870e37e3f6c1ac31f
export E2E_IMAGE=${E2E_IMAGE:-busybox:1.37}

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
	if ((status != 0)); then
		"${kind[@]}" export logs "${E2E_LOGS:-kind-logs}" --name "$name" || true
	fi
	"${kind[@]}" delete cluster --name "$name" || status=1
	rm -rf "$dir"
	exit "$status"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

"${kind[@]}" create cluster --name "$name" --image "$node_image" --kubeconfig "$KUBECONFIG" --wait 5m
# Once, ahead of dozens of pods at a time. 'kind load' fails on an image of several platforms.
docker exec "$name-control-plane" crictl pull "$E2E_IMAGE"
"$kubectl" apply --server-side --force-conflicts --filename "$manifest"
"$kubectl" wait deployment --all --namespace volcano-system --for condition=Available --timeout 5m
# The scheduler creates this queue, and the controller manager opens it.
"$kubectl" wait queues.scheduling.volcano.sh/default --for create --timeout 2m
"$kubectl" wait queues.scheduling.volcano.sh/default --for 'jsonpath={.status.state}=Open' --timeout 2m
"${MAKE:-make}" e2e-cluster E2E_KUBECONFIG="$KUBECONFIG" BACKEND=volcano
