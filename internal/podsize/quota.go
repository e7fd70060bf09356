package podsize

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// IsQuotaKey reports whether a name means something to a ResourceQuota but is not
// a resource that a node can offer.
func IsQuotaKey(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourceServices, corev1.ResourceServicesLoadBalancers, corev1.ResourceServicesNodePorts,
		corev1.ResourceConfigMaps, corev1.ResourceSecrets, corev1.ResourcePersistentVolumeClaims,
		corev1.ResourceReplicationControllers, corev1.ResourceQuotas:
		return true
	}
	key := string(name)
	return strings.HasPrefix(key, "requests.") || strings.HasPrefix(key, "limits.") || strings.HasPrefix(key, "count/") ||
		strings.Contains(key, ".storageclass.storage.k8s.io/") || strings.Contains(key, ".deviceclass.resource.k8s.io/")
}
