package scheduler_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
)

// step does one random thing, unless that is not possible now.
func (l *lane) step() bool {
	if len(l.jobs) == 0 {
		return l.createJob()
	}
	j := l.jobs[l.random.IntN(len(l.jobs))]
	spec := j.spec
	switch draw := l.random.IntN(120); {
	case draw < 14:
		return len(l.jobs) < maxJobs && l.createJob()
	case draw < 20:
		l.deleteJob(j)
	case draw < 32:
		return l.resize(j)
	case draw < 38, draw < 70 && spec.Suspended:
		spec.Suspended = !spec.Suspended
		return l.edit(j, spec)
	case draw < 43, draw < 48 && spec.OptedOut:
		// A pod that names no group counts for no gang of a set, and for no replica.
		spec.OptedOut = !spec.OptedOut
		return spec.Call != callSet && !spec.InPairs && l.edit(j, spec)
	case draw < 53:
		spec.Blocked = !spec.Blocked
		return l.edit(j, spec)
	case draw < 83:
		return l.disturbPod(j)
	case draw < 95:
		l.setRoom(l.usedRoom() + l.random.Int32N(5))
	case draw < 103:
		spec.Spoiled = !spec.Spoiled
		return l.edit(j, spec)
	case draw < 111:
		spec.Setting = l.randomSetting()
		return spec.Call != callSet && l.edit(j, spec)
	case draw < 115:
		return l.deleteGroup(j)
	default:
		l.log("restart the operator")
		l.stopOperator()
		l.disturbPod(j)
		l.startOperator()
	}
	return true
}

func (l *lane) usedRoom() (used int32) {
	for _, j := range l.jobs {
		used += count(j.pods, "", takesRoom)
	}
	return used
}

func (l *lane) randomSetting() string { return []string{"", "1h", "2h"}[l.random.IntN(3)] }

func (l *lane) createJob() bool {
	spec := randomSpec{
		Call:  []call{callReconcile, callReconcile, callSet, callFollow}[l.random.IntN(4)],
		Heads: l.random.Int32N(2), Workers: 2 + l.random.Int32N(3),
		Slow: l.random.IntN(3) == 0, GraceSeconds: 2 * l.random.Int64N(2),
	}
	switch shape := l.random.IntN(6); {
	case shape == 0:
		spec.MinWorkers = 2
	case shape == 1:
		spec.Completions = 2*spec.Workers + 1
	case shape < 4 && spec.Call != callFollow:
		spec.InPairs = true
		spec.MinWorkers = 2
		spec.Workers = 4 + 2*l.random.Int32N(2)
	}
	if spec.Call != callSet {
		spec.Setting = l.randomSetting()
	}
	l.created++
	// The name is unique in the cluster, as KAI needs.
	j := &randomJob{name: fmt.Sprintf("%s-%d", l.namespace, l.created), spec: randomSpec{Call: spec.Call}}
	if spec.Call != callSet {
		harness.Must(l.t, admin.Create(l.t.Context(), l.ownerOf(j)))
	}
	l.jobs = append(l.jobs, j)
	return l.edit(j, spec)
}

func (l *lane) ownerOf(j *randomJob) *corev1.ConfigMap {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: j.name, Labels: map[string]string{"call": string(j.spec.Call)}}}
	if j.spec.Call == callSet {
		owner.Name = "set"
	}
	return owner
}

func (l *lane) resize(j *randomJob) bool {
	spec := j.spec
	spec.Workers = 1 + l.random.Int32N(5)
	if spec.InPairs {
		spec.Workers += spec.Workers % 2
	}
	// Waves keep their size: the operator could not tell which pods to take away. A refused gang does not grow.
	return spec.Completions == 0 && (!spec.Spoiled || spec.Workers < j.spec.Workers) && l.edit(j, spec)
}

func (l *lane) edit(j *randomJob, spec randomSpec) bool {
	if spec == j.spec {
		return false
	}
	l.log("set %s to %s", j.name, spec)
	j.spec = spec
	j.hasOptedOut = j.hasOptedOut || spec.OptedOut
	j.askedSettings = append(j.askedSettings, spec.Setting)
	l.store(j, strconv.Quote(spec.String()))
	return true
}

func (l *lane) store(j *randomJob, value string) {
	patch := fmt.Appendf(nil, `{"data":{%q:%s}}`, j.name, value)
	harness.Must(l.t, admin.Patch(l.t.Context(), l.ownerOf(j), client.RawPatch(types.MergePatchType, patch)))
}

func (l *lane) deleteJob(j *randomJob) {
	l.log("delete %s", j.name)
	l.jobs = slices.DeleteFunc(l.jobs, func(other *randomJob) bool { return other == j })
	if j.spec.Call == callSet {
		l.store(j, "null")
	} else {
		harness.Must(l.t, admin.Delete(l.t.Context(), l.ownerOf(j)))
	}
}

// deleteGroup takes a running gang's own group away, perhaps while the operator is down, and waits for its return.
func (l *lane) deleteGroup(j *randomJob) bool {
	group := l.groupOf(j)
	// Pods tell only of the settings that their group had.
	hasGainedSetting := j.keptSetting == "" && j.spec.Setting != ""
	if group == nil || !j.isKeepingSetting || hasGainedSetting || j.spec.Spoiled || j.spec.OptedOut {
		return false
	}
	isDown := l.random.IntN(2) == 0
	l.log("delete group %s; the operator is down: %t", j.name, isDown)
	if isDown {
		l.stopOperator()
	}
	harness.Must(l.t, client.IgnoreNotFound(admin.Delete(l.t.Context(), group)))
	if isDown {
		l.startOperator()
	}
	l.watch(0, func() error {
		now := l.groupOf(j)
		isBack := now != nil && (now.GetUID() != group.GetUID() || now.GetDeletionTimestamp() != nil)
		return harness.Unless(isBack || j.toRun() == 0, "the group has not returned: %v", j)
	})
	return true
}

// disturbPod makes a bound pod of a started gang run, succeed, fail or go, or all of them succeed.
func (l *lane) disturbPod(j *randomJob) bool {
	pods := slices.DeleteFunc(slices.Clone(j.pods), func(pod corev1.Pod) bool { return !isPlaced(pod) })
	if !j.started || len(pods) == 0 {
		return false
	}
	event := []string{"Running", "Succeeded", "Succeeded", "all Succeeded", "Failed", "lost", "lost", "lost"}[l.random.IntN(8)]
	phase, all := strings.CutPrefix(event, "all ")
	if !all {
		pods = pods[l.random.IntN(len(pods)):][:1]
	}
	for _, pod := range pods {
		l.log("pod %s is %s", pod.Name, phase)
		if event == "lost" {
			l.deleted.Store(pod.UID, true)
			harness.Must(l.t, client.IgnoreNotFound(admin.Delete(l.t.Context(), &pod)))
		} else {
			harness.Must(l.t, client.IgnoreNotFound(local.SetPodPhase(l.t.Context(), &pod, corev1.PodPhase(phase))))
		}
	}
	return true
}
