package harness

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/podgroup/conformance"
)

// A Scheduler is what a scheduler's source says of its objects and pod marks. It
// shares no constant with the backends, so that it can show them wrong.
type Scheduler struct {
	Backend string
	// APIVersion is empty if there is no group object.
	APIVersion string
	MinMember  []string
	// StatusNoise is a status field that changes with the pods and means nothing to an
	// owner. Its value must be allowed to be any number.
	StatusNoise string
	ReadMarks   func(*corev1.PodTemplateSpec) conformance.Marks
}

// Schedulers returns every backend's scheduler, those with objects first.
func Schedulers() []Scheduler {
	minMember := []string{"spec", "minMember"}
	return []Scheduler{
		{"volcano", "scheduling.volcano.sh/v1beta1", minMember, "running", func(t *corev1.PodTemplateSpec) conformance.Marks {
			return conformance.Marks{Group: t.Annotations["scheduling.k8s.io/group-name"], Role: t.Annotations["volcano.sh/task-spec"], Subgroup: volcanoReplica(t)}
		}},
		{"scheduler-plugins", "scheduling.x-k8s.io/v1alpha1", minMember, "running", func(t *corev1.PodTemplateSpec) conformance.Marks {
			return conformance.Marks{Group: t.Labels["scheduling.x-k8s.io/pod-group"]}
		}},
		{"native", "scheduling.k8s.io/v1beta1", []string{"spec", "schedulingPolicy", "gang", "minCount"}, "", func(t *corev1.PodTemplateSpec) conformance.Marks {
			return conformance.Marks{Group: ptr.Deref(ptr.Deref(t.Spec.SchedulingGroup, corev1.PodSchedulingGroup{}).PodGroupName, "")}
		}},
		{"kai", "scheduling.run.ai/v2alpha2", minMember, "", func(t *corev1.PodTemplateSpec) conformance.Marks {
			if t.Annotations["kai.scheduler/skip-podgrouper"] != "true" {
				return conformance.Marks{} // the pod-grouper would move the pod to a group of its own
			}
			return conformance.Marks{Group: t.Annotations["pod-group-name"], Role: t.Labels["kai.scheduler/subgroup-name"], Subgroup: t.Labels["kai.scheduler/subgroup-name"]}
		}},
		{Backend: "yunikorn", ReadMarks: readYuniKorn},
	}
}

// Storing returns the schedulers that have a group object.
func Storing() []Scheduler { return Schedulers()[:4] }

// SchedulerOf returns a backend's scheduler.
func SchedulerOf(backend string) Scheduler {
	for _, scheduler := range Schedulers() {
		if scheduler.Backend == backend {
			return scheduler
		}
	}
	panic("unknown backend " + backend)
}

// volcanoReplica is "" for a pod that no subgroup policy selects.
func volcanoReplica(t *corev1.PodTemplateSpec) string {
	if t.Labels["volcano.sh/task-spec"] == "" {
		return ""
	}
	return t.Labels["replica"]
}

func readYuniKorn(t *corev1.PodTemplateSpec) conformance.Marks {
	const prefix = "yunikorn.apache.org/"
	marks := conformance.Marks{Group: t.Labels[prefix+"app-id"], Role: t.Annotations[prefix+"task-group-name"]}
	marks.Spec.Queue = t.Labels[prefix+"queue"]
	var groups []struct {
		Name        string
		MinMember   int32
		MinResource corev1.ResourceList
	}
	if json.Unmarshal([]byte(t.Annotations[prefix+"task-groups"]), &groups) != nil {
		return marks
	}
	for _, group := range groups {
		if group.Name == "" || group.MinMember < 1 || group.MinResource == nil {
			return conformance.Marks{} // YuniKorn drops the whole gang
		}
		marks.Spec.MinMember += group.MinMember
		marks.Spec.Roles = append(marks.Spec.Roles, podgroup.RoleSpec{Name: group.Name, MinMember: group.MinMember})
	}
	for parameter := range strings.SplitSeq(t.Annotations[prefix+"schedulingPolicyParameters"], " ") {
		if value, found := strings.CutPrefix(parameter, "placeholderTimeoutInSeconds="); found {
			seconds, _ := strconv.Atoi(value)
			marks.Spec.ScheduleTimeout = time.Duration(seconds) * time.Second
		}
	}
	return marks
}

// Object returns an empty group object.
func (s Scheduler) Object() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(s.APIVersion)
	object.SetKind("PodGroup")
	return object
}

// Get reads a group past any cache.
func (s Scheduler) Get(ctx context.Context, admin client.Client, key types.NamespacedName) (*unstructured.Unstructured, error) {
	object := s.Object()
	return object, admin.Get(ctx, key, object)
}

// Edit changes a group as another client would.
func (s Scheduler) Edit(ctx context.Context, admin client.Client, key types.NamespacedName, edit func(*unstructured.Unstructured) error) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object, err := s.Get(ctx, admin, key)
		if err == nil {
			err = edit(object)
		}
		if err != nil {
			return err
		}
		return admin.Update(ctx, object)
	})
}

// EditMetadata is Edit for the metadata.
func (s Scheduler) EditMetadata(ctx context.Context, admin client.Client, key types.NamespacedName, edit func(*metav1.ObjectMeta)) error {
	return s.Edit(ctx, admin, key, func(object *unstructured.Unstructured) (err error) {
		var partial metav1.PartialObjectMetadata
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &partial); err != nil {
			return err
		}
		edit(&partial.ObjectMeta)
		object.Object["metadata"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&partial.ObjectMeta)
		return err
	})
}

// SetMinMember is Edit for the minimum.
func (s Scheduler) SetMinMember(ctx context.Context, admin client.Client, key types.NamespacedName, minMember int32) error {
	return s.Edit(ctx, admin, key, func(object *unstructured.Unstructured) error {
		return unstructured.SetNestedField(object.Object, int64(minMember), s.MinMember...)
	})
}

// PatchStatus merges JSON into a group's status, as its scheduler would.
func (s Scheduler) PatchStatus(ctx context.Context, admin client.Client, key types.NamespacedName, status string) error {
	object := s.Object()
	object.SetNamespace(key.Namespace)
	object.SetName(key.Name)
	patch := client.RawPatch(types.MergePatchType, []byte(`{"status":`+status+`}`))
	if s.Backend == "volcano" { // its status is no subresource
		return admin.Patch(ctx, object, patch)
	}
	return admin.Status().Patch(ctx, object, patch)
}
