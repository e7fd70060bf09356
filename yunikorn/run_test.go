package yunikorn_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
	"github.com/gangkit/gangkit/yunikorn"
)

const prefix = "yunikorn.apache.org/"

// A run is a job whose pods are as YuniKorn's source would leave them.
type run struct {
	*testing.T
	gangs *podgroup.Manager
	job   *metav1.PartialObjectMetadata
	gang  podgroup.Gang
	pods  []*corev1.Pod
}

func newRun(t *testing.T, options yunikorn.Options) *run {
	r := &run{T: t, job: testjob.New("job"), gang: testjob.Gang(testjob.Role("worker", 2, "cpu", "1"))}
	backend, err := yunikorn.New(nil, options)
	r.must(err)
	r.gangs, err = podgroup.NewManager(backend, podgroup.Options{})
	r.must(err)
	return r
}

func (r *run) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *run) reconcile() podgroup.Result {
	r.Helper()
	state, err := r.gangs.Reconcile(r.Context(), r.job, r.gang, podgroup.PodsOf(r.pods, ""))
	r.must(err)
	return state
}

// start adds the gang's pods, and returns their application's id.
func (r *run) start() string {
	r.Helper()
	for range 2 {
		pod, err := r.reconcile().NewPod("worker")
		r.must(err)
		pod.CreationTimestamp, r.pods = metav1.Now(), append(r.pods, pod)
	}
	return r.pods[len(r.pods)-1].Labels[prefix+"app-id"]
}

func (r *run) markTemplate() {
	r.Helper()
	r.must(r.reconcile().Decorate(r.gang.Roles[0].Template, "worker"))
}

func timeOut(pods ...*corev1.Pod) {
	for _, pod := range pods {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "ResourceReservationTimeout", Message: "out of time"}
	}
}

func TestWaitForPlaceholdersBlamesNoScheduler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRun(t, yunikorn.Options{})
		r.start()
		time.Sleep(16 * time.Second)
		if status := r.reconcile().Status; status.Reason != podgroup.ReasonAwaitingPlaceholders {
			t.Errorf("got %+v", status)
		}
	})
}

func TestFailedGangGivesItsCauseAndGetsANewID(t *testing.T) {
	for _, marked := range []bool{false, true} {
		for _, keepsFailedPods := range []bool{false, true} {
			synctest.Test(t, func(t *testing.T) {
				r, ids := newRun(t, yunikorn.Options{LegacyLabels: true}), map[string]bool{}
				wantCause := func(when string, delayed bool) {
					t.Helper()
					state := r.reconcile()
					if state.Status.Reason != podgroup.ReasonGangFailed || !strings.Contains(state.Status.Message, "out of time") ||
						state.DelayPodCreation() != delayed || state.RequeueAfter == 0 {
						t.Errorf("%s: got %+v", when, state)
					}
				}
				for range 3 {
					if marked {
						r.markTemplate()
					}
					ids[r.start()] = true
					r.reconcile()
					time.Sleep(time.Minute)
					last := r.pods[len(r.pods)-2:]
					timeOut(last[0])
					wantCause("one pod has failed", true)
					time.Sleep(11 * time.Second)
					wantCause("a replacement would join the failed application", true)
					if timeOut(last[1]); !keepsFailedPods {
						r.pods = nil
					}
					wantCause("all have failed", false)
				}
				if len(ids) != 3 {
					t.Errorf("marked %t, with failed pods %t: three runs had the ids %v", marked, keepsFailedPods, ids)
				}
			})
		}
	}
}

func TestJobResumedFromAMarkedTemplateGetsANewID(t *testing.T) {
	r := newRun(t, yunikorn.Options{})
	r.markTemplate()
	first := r.start()
	r.gang.Suspended = true
	r.reconcile()
	r.gang.Suspended, r.pods = false, nil
	r.markTemplate()
	marked := r.gang.Roles[0].Template.Labels[prefix+"app-id"]
	if second := r.start(); second == first || second != marked {
		t.Errorf("got the ids %s, then %s on the template and %s on the pods", first, marked, second)
	}
}

func TestJobsOwnAnnotationsSurviveMarking(t *testing.T) {
	const groups = `[{"name": "worker", "minMember": 9, "minResource": {"cpu": "1000m"}}]`
	for _, c := range []struct{ key, given, want string }{
		{"task-groups", groups, groups},
		{"schedulingPolicyParameters", "gangSchedulingStyle=Soft", "gangSchedulingStyle=Soft"},
		{"schedulingPolicyParameters", "placeholderTimeoutInSeconds=3600", "placeholderTimeoutInSeconds=3600 gangSchedulingStyle=Hard"},
	} {
		for _, onJob := range []bool{false, true} {
			r := newRun(t, yunikorn.Options{})
			template := r.gang.Roles[0].Template
			if given := map[string]string{prefix + c.key: c.given}; onJob {
				r.job.Annotations = given
			} else {
				template.Annotations = given
			}
			r.markTemplate()
			r.gang.Roles[0].Replicas = 3
			r.markTemplate()
			follows := c.key == "task-groups" || strings.Contains(template.Annotations[prefix+"task-groups"], `"minMember":3`)
			if template.Annotations[prefix+c.key] != c.want || template.Annotations[prefix+"task-group-name"] != "worker" || !follows {
				t.Errorf("%s, on the job %t: got %v", c.given, onJob, template.Annotations)
			}
		}
	}
}

func TestJobsOwnIDIsUsedUnlessItsPodsHaveAnother(t *testing.T) {
	r := newRun(t, yunikorn.Options{})
	running := r.start()
	r.job.Labels = map[string]string{prefix + "app-id": "mine"}
	if id := r.start(); id != running {
		t.Errorf("a replacement got the id %s, and its gang has %s", id, running)
	}
	if r.pods = nil; r.start() != "mine" {
		t.Errorf("got the labels %v", r.pods[0].Labels)
	}
}

func TestMarkedChildHandsTheWholeGangToItsPods(t *testing.T) {
	r := newRun(t, yunikorn.Options{})
	submitter := testjob.Role("submitter", 1, "cpu", "1")
	submitter.Late = true
	child, childsGang := testjob.New("child"), r.gang
	child.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(r.job, r.job.GroupVersionKind())}
	r.gang.Roles = append(r.gang.Roles, submitter)
	state, err := r.gangs.Reconcile(t.Context(), r.job, r.gang, podgroup.CountsOf(nil))
	r.must(err)
	r.must(state.DecorateObject(child, ""))
	follower, err := r.gangs.Follow(t.Context(), child, childsGang, podgroup.Pods{})
	r.must(err)
	pod, err := follower.NewPod("worker")
	r.must(err)
	if pod.Labels[prefix+"app-id"] != state.Group.Spec.RunID || !strings.Contains(pod.Annotations[prefix+"task-groups"], "submitter") || len(follower.Warnings) > 0 {
		t.Errorf("got %+v and %v", pod.ObjectMeta, follower.Warnings)
	}
}

func TestTemplateThatWasDecoratedBeforeItsJobWasStoredIsAccepted(t *testing.T) {
	r := newRun(t, yunikorn.Options{})
	unstored := r.job.DeepCopy()
	unstored.UID = ""
	plan, err := r.gangs.Plan(t.Context(), unstored, r.gang)
	r.must(err)
	template := r.gang.Roles[0].Template
	r.must(plan.Decorate(template, "worker"))
	set, err := r.gangs.ReconcileSet(t.Context(), r.job, []podgroup.Gang{r.gang}, podgroup.PodsOf(r.pods, ""))
	r.must(err)
	r.must(set.Refusal)
	if id := r.start(); id != template.Labels[prefix+"app-id"] {
		t.Errorf("got the id %s, from a template with %v", id, template.Labels)
	}
}

func TestBadTemplateOfOneRoleCostsAnotherNoReplacement(t *testing.T) {
	r := newRun(t, yunikorn.Options{})
	running := r.start()
	r.pods = r.pods[:1]
	r.pods[0].Labels["role"] = "worker"
	other := testjob.Role("other", 1, "cpu", "1")
	other.Template.Labels = map[string]string{prefix + "app-id": "another"}
	r.gang.Roles = append(r.gang.Roles, other)
	state, err := r.gangs.Reconcile(t.Context(), r.job, r.gang, podgroup.PodsOf(r.pods, "role"))
	r.must(err)
	pod, err := state.NewPod("worker")
	r.must(err)
	if state.Refusal == nil || pod.Labels[prefix+"app-id"] != running {
		t.Errorf("got the refusal %v and the labels %v", state.Refusal, pod.Labels)
	}
}

func TestOptedOutGangsOfASetAreApplicationsOfTheirOwn(t *testing.T) {
	r := newRun(t, yunikorn.Options{})
	r.gang.Name = "a"
	r.gang.Mode = podgroup.ModeSchedulerOnly
	set, err := r.gangs.ReconcileSet(t.Context(), r.job, []podgroup.Gang{r.gang}, podgroup.PodsOf(r.pods, ""))
	r.must(err)
	pod, err := set.Results[0].NewPod("worker")
	r.must(err)
	if id := pod.Labels[prefix+"app-id"]; id != "uid-job-a" {
		t.Errorf("got the id %q", id)
	}
}
