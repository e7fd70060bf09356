package volcano_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/volcano"
)

func TestQuotaKeysRepeatOnlyWhatPodsRequest(t *testing.T) {
	const storage = "gold.storageclass.storage.k8s.io/requests.storage"
	backend, err := volcano.New(nil, volcano.Options{QuotaKeys: true})
	if err != nil {
		t.Fatal(err)
	}
	one, two := resource.MustParse("1"), resource.MustParse("2")
	group := &podgroup.PodGroup{Spec: podgroup.Spec{
		MinMember:    3,
		Roles:        []podgroup.RoleSpec{{Name: "worker", MinMember: 3}},
		MinResources: corev1.ResourceList{"cpu": one, "memory": one, "requests.memory": two, "limits.cpu": two, "services": one, storage: one},
	}}
	group.Name = "job"
	objects, err := backend.(podgroup.Renderer).Render(group)
	if err != nil {
		t.Fatal(err)
	}

	got, _, err := unstructured.NestedStringMap(objects[0].Object, "spec", "minResources")
	want := map[string]string{
		"cpu": "1", "memory": "1", "requests.memory": "2", "limits.cpu": "2", "services": "1", storage: "1",
		"requests.cpu": "1", "pods": "3", "count/pods": "3",
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference (-want +got):\n%s", err, diff)
	}
}
