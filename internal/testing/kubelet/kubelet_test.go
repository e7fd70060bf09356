package kubelet

import (
	"cmp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNextPhase(t *testing.T) {
	const pending, running, succeeded, failed = corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded, corev1.PodFailed
	now := time.Now()
	for name, c := range map[string]struct {
		init, command string
		policy        corev1.RestartPolicy
		// graceLeft is set on a pod that is being deleted.
		graceLeft  time.Duration
		from, want corev1.PodPhase
	}{
		"a bound pod starts":                  {from: pending, want: running},
		"it runs before it ends":              {command: "true", from: pending, want: running},
		"an init container holds it":          {init: "sleep 20", from: pending, want: pending},
		"until that ends":                     {init: "sleep 5", from: pending, want: running},
		"an unknown command goes on":          {command: "python train.py", from: running, want: running},
		"sleep goes on":                       {init: "sleep 5", command: "sleep 6", from: running, want: running},
		"sleep ends":                          {command: "sleep 6", from: running, want: succeeded},
		"false fails":                         {command: "false", from: running, want: failed},
		"or is restarted":                     {command: "false", policy: corev1.RestartPolicyOnFailure, from: running, want: running},
		"true is restarted too":               {command: "true", policy: corev1.RestartPolicyAlways, from: running, want: running},
		"sleep uses up its grace period":      {command: "sleep 3600", graceLeft: time.Second, from: running, want: running},
		"and is then killed":                  {command: "sleep 3600", graceLeft: -time.Second, from: running, want: failed},
		"another command ends at the SIGTERM": {graceLeft: time.Minute, from: running, want: failed},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{
				Spec: corev1.PodSpec{
					RestartPolicy: cmp.Or(c.policy, corev1.RestartPolicyNever),
					Containers:    []corev1.Container{{Command: strings.Fields(c.command)}},
				},
				Status: corev1.PodStatus{Phase: c.from, StartTime: &metav1.Time{Time: now.Add(-10 * time.Second)}},
			}
			if c.init != "" {
				pod.Spec.InitContainers = []corev1.Container{{Command: strings.Fields(c.init)}}
			}
			if c.graceLeft != 0 {
				pod.DeletionTimestamp = &metav1.Time{Time: now.Add(c.graceLeft)}
			}
			if got := nextPhase(pod, now); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestReadinessProbes(t *testing.T) {
	now := time.Now()
	command := func(name string) corev1.ProbeHandler {
		return corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{name}}}
	}
	for name, c := range map[string]struct {
		probe *corev1.Probe
		want  bool
	}{
		"no probe":             {nil, true},
		"after its delay":      {&corev1.Probe{ProbeHandler: command("true"), InitialDelaySeconds: 5}, true},
		"within its delay":     {&corev1.Probe{ProbeHandler: command("true"), InitialDelaySeconds: 7}, false},
		"a command that fails": {&corev1.Probe{ProbeHandler: command("false")}, false},
	} {
		// Its container has run for six seconds.
		pod := &corev1.Pod{
			Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{{Command: []string{"sleep", "4"}}},
				Containers:     []corev1.Container{{ReadinessProbe: c.probe}},
			},
			Status: corev1.PodStatus{StartTime: &metav1.Time{Time: now.Add(-10 * time.Second)}},
		}
		if got := passesProbes(pod, now); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
