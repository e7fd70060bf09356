package store

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/gangkit/gangkit/internal/backend/contract"
	"github.com/gangkit/gangkit/internal/backend/extension"
	"github.com/gangkit/gangkit/podgroup"
)

// Render implements [podgroup.Renderer].
func (s *Store[Spec, Status]) Render(group *podgroup.PodGroup) ([]*unstructured.Unstructured, error) {
	object, _, _, err := s.render(group, podgroup.Spec{})
	if err != nil {
		return nil, err
	}
	return []*unstructured.Unstructured{object}, nil
}

// render returns the object to create, the part of it that is kept in step, and the
// record of that part. last is the spec of the group that it replaces, if any.
func (s *Store[Spec, Status]) render(group *podgroup.PodGroup, last podgroup.Spec) (*unstructured.Unstructured, tree, *record, error) {
	if err := contract.Accept(s.kind.Description, group); err != nil {
		return nil, nil, nil, err
	}
	want, owned, err := s.encode(group, group.Spec.Adopted || last.Adopted)
	if err != nil {
		return nil, nil, nil, err
	}
	object := s.api.newObject(group.Key())
	object.SetOwnerReferences(group.OwnerReferences)
	object.SetFinalizers(group.Finalizers)
	// These are not recorded as gangkit's, so they stay until the job names others.
	unstated := tree{s.fieldFor(podgroup.FeatureQueue): cmp.Or(last.Queue, s.kind.DefaultQueue), s.fieldFor(podgroup.FeaturePriority): last.PriorityClassName}
	maps.DeleteFunc(unstated, func(_ string, value any) bool { return value == "" })
	object.Object["spec"] = unstated
	merge(object.Object, runtime.DeepCopyJSON(want))
	if queue := s.fieldFor(podgroup.FeatureQueue); s.isPlaceholder(queue, group.Spec.Queue) {
		// Noted ahead, since the reply that shows the webhook's choice may never arrive.
		owned.Asked = map[string]string{queue: group.Spec.Queue}
	}
	return object, want, owned, owned.writeTo(object)
}

// encode returns the native fields that group stands for, and their record.
func (s *Store[Spec, Status]) encode(group *podgroup.PodGroup, adopted bool) (tree, *record, error) {
	neutral := group.Spec
	neutral.Roles = slices.Clone(neutral.Roles)
	for i := range neutral.Roles {
		role := &neutral.Roles[i]
		role.PodResources = nil
		role.Template = nil
		role.SchedulerName = ""
	}
	// With OmitRoles, pods name no role. They may still run when the option is turned off.
	adopted = adopted || (s.knowsRoles() && !s.kind.Description.Has(podgroup.FeatureRoleMinimums))
	neutral.Adopted = adopted
	native := s.kind.Encode(&neutral)
	if s.kind.EncodeMetadata != nil {
		s.kind.EncodeMetadata(group.Labels, group.Annotations, &native)
	}
	extension.Apply(neutral.Extensions, &native)
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&native)
	if err != nil {
		return nil, nil, err
	}
	want := unstructured.Unstructured{Object: tree{"spec": spec}}
	wantedLabels := group.Labels
	if key := s.kind.PreemptibleLabel; key != "" && neutral.Preemptible != nil {
		wantedLabels = labels.Merge(wantedLabels, labels.Set{key: strconv.FormatBool(*neutral.Preemptible)})
	}
	if len(wantedLabels) > 0 {
		want.SetLabels(wantedLabels)
	}
	if len(group.Annotations) > 0 {
		want.SetAnnotations(group.Annotations)
	}
	owned := &record{Version: recordVersion, Fields: fieldsOf(want.Object), Adopted: adopted, Inherited: neutral.Inherited}
	delete(owned.Fields["spec"], s.fieldFor(podgroup.FeatureQueue))
	owned.Required = s.holdingRequiredTopology(owned.Fields, &neutral)
	owned.Replicas = listedRolesOf(&neutral)
	if owned.Replicas == nil {
		owned.Digest, err = digestOf(want.Object)
	} else {
		owned.Digest, err = digestOf(tree{"object": want.Object, "replicas": owned.Replicas})
	}
	return want.Object, owned, err
}

func (s *Store[Spec, Status]) knowsRoles() bool {
	return s.fieldFor(podgroup.FeatureRoleMinimums) != ""
}

func (s *Store[Spec, Status]) fieldFor(feature podgroup.Feature) string {
	for name, expressed := range s.kind.Fields {
		if expressed == feature {
			return name
		}
	}
	return ""
}

func (s *Store[Spec, Status]) decode(key types.NamespacedName, stored *snapshot, brief bool) (*podgroup.PodGroup, error) {
	group := stored.brief(key)
	if prefix := s.kind.AutomaticPrefix; prefix != "" && strings.HasPrefix(key.Name, prefix) {
		object, _ := s.view.unhidden(stored)
		group.MadeByScheduler = !hasRecord(object) && slices.ContainsFunc(stored.owners, func(owner metav1.OwnerReference) bool {
			return strings.Contains(key.Name, string(owner.UID))
		})
	}
	if brief {
		group.Spec.Inherited = s.inheritedOf(stored)
		group.Annotations = contract.BriefAnnotations(stored.recovery)
		return group, nil
	}
	object, _ := s.view.unhidden(stored)
	spec, owned, err := s.specOf(object)
	if err != nil {
		return nil, err
	}
	group.Spec = spec
	if owned != nil {
		for _, name := range owned.Required {
			if lacks(branch(stored.object.Object["spec"]), fieldSet{name: owned.Fields["spec"][name]}) {
				owned.Unkept = owned.Unkept.with("spec", owned.Unkept["spec"].with(name, fieldSet{}))
			}
		}
		group.Unkept = s.describeUnkept(owned)
	}
	group.Native = stored.object.DeepCopy()
	group.ResourceVersion = stored.version
	group.Labels = stored.object.GetLabels()
	group.Annotations = object.GetAnnotations()
	group.Finalizers = stored.object.GetFinalizers()
	return group, nil
}

// inheritedOf parses a version's record once.
func (s *Store[Spec, Status]) inheritedOf(stored *snapshot) []string {
	if known := stored.inherited.Load(); known != nil {
		return slices.Clone(*known)
	}
	object, _ := s.view.unhidden(stored)
	owned := recordOf(object)
	if owned == nil { // it may yet turn out to be hidden
		return nil
	}
	stored.inherited.Store(new(slices.Clone(owned.Inherited)))
	return owned.Inherited
}

// specOf also returns the object's record, or nil.
func (s *Store[Spec, Status]) specOf(object *unstructured.Unstructured) (podgroup.Spec, *record, error) {
	var native Spec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(withoutOddAmounts(branch(object.Object["spec"]), s.fieldFor(podgroup.FeatureMinResources)), &native); err != nil {
		return podgroup.Spec{}, nil, fmt.Errorf("read the spec of %s %s: %w", s.api.resource(), keyOf(object), err)
	}
	spec := s.kind.Decode(&native)
	label, _, _ := unstructured.NestedString(object.Object, "metadata", "labels", s.kind.PreemptibleLabel)
	if preemptible, err := strconv.ParseBool(label); err == nil {
		spec.Preemptible = &preemptible
	}
	owned := recordOf(object)
	if owned != nil {
		spec.Adopted = owned.Adopted
		spec.Inherited = owned.Inherited
		restoreListedRoles(&spec, owned.Replicas)
		delete(owned.Fields["spec"], s.fieldFor(podgroup.FeatureQueue)) // whatever the record claims, the queue is never removed
	} else {
		spec.Adopted = len(spec.Roles) == 0 && s.knowsRoles()
	}
	return spec, owned, nil
}

func (s *Store[Spec, Status]) stateOf(object *unstructured.Unstructured) (state state) {
	var native Status
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(branch(object.Object["status"]), &native)
	if s.kind.Inspect != nil {
		state.started, state.evictsPartial = s.kind.Inspect(object, &native)
	}
	if err != nil {
		state.status = podgroup.Status{State: podgroup.StatePending, Reason: podgroup.ReasonSchedulerError, Message: "the group's status is unreadable: " + err.Error()}
	} else {
		state.status = s.kind.DecodeStatus(&native)
	}
	state.gist = state.status.Message
	if s.kind.ExampleFollows != "" {
		state.gist, _, _ = strings.Cut(state.gist, s.kind.ExampleFollows)
	}
	return state
}

// Object gives a type to the native object of a group that a store has returned.
func Object[Native any](group *podgroup.PodGroup, version schema.GroupVersion) (*Native, error) {
	if group == nil || group.Native == nil {
		return nil, errors.New("the group has no native object; read it with Manager.Observe or Backend.Get")
	}
	if held := group.Native.GroupVersionKind().GroupVersion(); held != version {
		return nil, fmt.Errorf("the group's native object is in %s, not %s", held, version)
	}
	var native Native
	object := maps.Clone(group.Native.Object)
	object["spec"] = withoutOddAmounts(branch(object["spec"]), "minResources")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object, &native); err != nil {
		return nil, err
	}
	return &native, nil
}
