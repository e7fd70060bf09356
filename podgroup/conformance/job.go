package conformance

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/podgroup"
)

// A job is the smallest operator: it uses the library as the manual says to.
type job struct {
	*world
	owner *corev1.ConfigMap
	gang  podgroup.Gang
	// startLate lets the late roles' pods be created.
	startLate bool
	// holdPods keeps any pod from being created.
	holdPods  bool
	suspended bool
	// run is part of the pods' names. Some schedulers remember a name.
	run int

	pods   []corev1.Pod
	status podgroup.Status
}

func (w *world) newJob(name string, gang podgroup.Gang) *job {
	w.Helper()
	// A unique name: not every scheduler goes by namespaces.
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, GenerateName: name + "-"}}
	w.must(w.cluster.Client.Create(w.ctx, owner))
	owner.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	gang.Queue = w.cluster.Queue
	j := &job{world: w, owner: owner, gang: gang}
	w.jobs = append(w.jobs, j)
	return j
}

// role returns a role whose pods take one unit each of a kind of room.
func (w *world) role(name string, replicas int32, kind string) podgroup.Role {
	return podgroup.Role{Name: name, Replicas: replicas, Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		RestartPolicy:                 corev1.RestartPolicyNever,
		TerminationGracePeriodSeconds: new(int64(0)),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot: new(true), RunAsUser: new(int64(65532)),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name: "main", Image: w.cluster.Image, Command: []string{"sleep", "3600"},
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{w.resourceName(kind): resource.MustParse("1")}},
		}},
	}}}
}

// quickRole has one pod, which succeeds as soon as it runs.
func (w *world) quickRole() podgroup.Role {
	role := w.role("quick", 1, slot)
	role.Template.Spec.Containers[0].Command = []string{"true"}
	return role
}

func (w *world) workers(replicas int32) podgroup.Gang {
	return podgroup.Gang{Roles: []podgroup.Role{w.role("worker", replicas, slot)}}
}

// reconcile returns the pods to create.
func (j *job) reconcile() []*corev1.Pod {
	j.Helper()
	var list corev1.PodList
	j.must(j.cluster.Client.List(j.ctx, &list, client.InNamespace(j.namespace), client.MatchingLabels{"job": j.owner.Name}))
	j.pods = list.Items
	if j.suspended {
		j.stop()
		return nil
	}

	j.gang.RunID = fmt.Sprintf("%s-%d", j.owner.UID, j.run)
	census := podgroup.CountPods(j.gang.Roles, j.pods, "role")
	result, err := j.gangs.Ensure(j.ctx, j.owner, j.gang)
	if !apierrors.IsConflict(err) { // the scheduler writes the group too
		j.must(err)
	}
	why := j.gangs.Explain(j.ctx, result, census)
	j.status = why.Status
	_, err = j.gangs.Nudge(j.ctx, why)
	j.must(err)
	if result.DelayPodCreation() || j.holdPods {
		return nil
	}

	var missing []*corev1.Pod
	for _, role := range j.gang.Roles {
		for i := range role.Replicas {
			name := j.podName(role.Name, i)
			if (role.Late && !j.startLate) || slices.ContainsFunc(j.pods, func(pod corev1.Pod) bool { return pod.Name == name }) {
				continue
			}
			template := role.Template.DeepCopy()
			j.must(result.Decorate(template, role.Name))
			pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
			pod.Namespace, pod.Name = j.namespace, name
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(j.owner, j.owner.GroupVersionKind())}
			metav1.SetMetaDataLabel(&pod.ObjectMeta, "job", j.owner.Name)
			metav1.SetMetaDataLabel(&pod.ObjectMeta, "role", role.Name)
			missing = append(missing, pod)
		}
	}
	return missing
}

func (j *job) stop() {
	j.Helper()
	j.status = podgroup.Status{}
	if len(j.pods) > 0 {
		j.must(j.cluster.Client.DeleteAllOf(j.ctx, &corev1.Pod{}, client.InNamespace(j.namespace), client.MatchingLabels{"job": j.owner.Name}))
		return
	}
	_, err := j.gangs.Release(j.ctx, j.owner)
	j.must(err)
}

func (j *job) suspend() {
	j.Helper()
	j.suspended = true
	j.until(j.owner.Name+" released", func() bool { return len(j.pods) == 0 && !j.hasGroup() })
}

func (j *job) resume() {
	j.suspended = false
	j.run++
}

func (j *job) hasGroup() bool {
	j.Helper()
	groups, err := j.cluster.Backend.List(j.ctx, podgroup.ListRequest{Namespace: j.namespace, OwnerUID: j.owner.UID})
	j.must(err)
	return len(groups) > 0
}

func (j *job) podName(role string, index int32) string {
	return fmt.Sprintf("%s-%s-%d-%d", j.owner.Name, role, j.run, index)
}

func (j *job) pod(role string, index int32) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: j.namespace, Name: j.podName(role, index)}}
}

func (j *job) deletePod(role string, index int32) {
	j.Helper()
	j.must(j.cluster.Client.Delete(j.ctx, j.pod(role, index)))
}

// untilQuickRoleSucceeds also does the part of a node that has no kubelet.
func (j *job) untilQuickRoleSucceeds() {
	j.Helper()
	if j.node.Status.NodeInfo.KubeletVersion == "" {
		j.must(j.cluster.Client.Status().Patch(j.ctx, j.pod("quick", 0), client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`))))
	}
	j.until("one pod succeeded", func() bool {
		return j.count("quick", func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded }) == 1
	})
}

func (j *job) count(role string, matches func(corev1.Pod) bool) (count int) {
	for _, pod := range j.pods {
		if strings.HasPrefix(pod.Name, j.owner.Name+"-"+role) && pod.DeletionTimestamp == nil && matches(pod) {
			count++
		}
	}
	return count
}

func (j *job) bound() int {
	return j.count("", func(pod corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

func (j *job) String() string {
	return fmt.Sprintf("%s has %d of %d pods bound, %s: %s", j.owner.Name, j.bound(), len(j.pods), j.status.Reason, j.status.Message)
}
