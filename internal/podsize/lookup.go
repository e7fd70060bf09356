package podsize

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// LimitRangeRequests returns the requests that the namespace's LimitRanges give
// to containers. Where two LimitRanges disagree the server picks either, so the
// larger is taken.
func LimitRangeRequests(ctx context.Context, reader client.Reader, namespace string) (corev1.ResourceList, error) {
	var ranges corev1.LimitRangeList
	if err := reader.List(ctx, &ranges, client.InNamespace(namespace)); err != nil {
		return nil, err
	}
	largest := corev1.ResourceList{}
	for _, limitRange := range ranges.Items {
		requests := corev1.ResourceList{}
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				// The server has already filled DefaultRequest from Default, Max and Min.
				maps.Copy(requests, item.DefaultRequest)
			}
		}
		for name, amount := range requests {
			if held, found := largest[name]; !found || amount.Cmp(held) > 0 {
				largest[name] = amount
			}
		}
	}
	return largest, nil
}

// RuntimeClassOverhead returns the overhead that a RuntimeClass adds to a pod.
func RuntimeClassOverhead(ctx context.Context, reader client.Reader, name string) (corev1.ResourceList, error) {
	var class nodev1.RuntimeClass
	if err := reader.Get(ctx, client.ObjectKey{Name: name}, &class); err != nil || class.Overhead == nil {
		return nil, err
	}
	return class.Overhead.PodFixed, nil
}
