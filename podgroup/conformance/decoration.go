package conformance

import (
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/gangkit/gangkit/decorate"
	"github.com/gangkit/gangkit/internal/ability"
	"github.com/gangkit/gangkit/podgroup"
)

func decorationCases() []testCase[*env] {
	return []testCase[*env]{
		{name: "MarksMembership", rule: "The scheduler finds a pod's group under the key that it reads.", run: marksMembership},
		{name: "MarksRole", rule: "A pod's role and the group's agree, in lower case.", needs: []podgroup.Feature{podgroup.FeatureRoleMinimums}, run: marksRole},
		{name: "ReadsItsMarks", rule: "A MemberReader finds in a pod what the scheduler does.", run: readsItsMarks},
		{name: "DecorateTwice", rule: "Decorating keeps what the template had, and a second time changes nothing.", run: decorateTwice},
		{name: "SchedulerName", rule: "An unset or default scheduler name is set; another is kept and reported.", run: schedulerName},
		{name: "AnotherGroupsTemplate", rule: "A template of another group is an error, and stays unchanged.", run: anotherGroupsTemplate},
		{name: "LongNames", rule: "Long names that differ in their last character give distinct groups.", run: longNames},
		{name: "OptOut", rule: "A job that opts out gets no group, no marks and no delay.", run: optOut},
	}
}

func marksMembership(e *env) {
	gang := workers(2)
	gang.Roles = append(gang.Roles, podgroup.Role{Name: "head", Replicas: 1, Template: podTemplate("1")})
	result := e.reconcile(gang)
	worker, head := e.marksOf(result, "worker").Group, e.marksOf(result, "head").Group
	e.check(worker != "" && worker == head, "the pods are in the groups %q and %q", worker, head)
	e.check(!e.has(podgroup.FeatureStorage) || worker == e.stored().Name, "the pods name the group %q", worker)

	gang.Name = e.name("second")
	e.check(e.marksOf(e.reconcile(gang), "worker").Group != worker, "two gangs of one owner share the group %q", worker)
}

func marksRole(e *env) {
	gang := workers(2)
	gang.Roles[0].Name = "Worker"
	result := e.reconcile(gang)
	role, roles := e.marksOf(result, "Worker").Role, e.specOf(result).Roles
	e.check(role == "worker" && len(roles) == 1 && roles[0].Name == role, "the pod's role is %q, and the group's are %+v", role, roles)
}

func readsItsMarks(e *env) {
	reader, ok := ability.Of[podgroup.MemberReader](e.backend)
	if !ok {
		e.Skip("the backend is no MemberReader")
	}
	pod := &corev1.Pod{Spec: podTemplate("1").Spec}
	group, role := reader.ReadMember(pod)
	e.check(group == "" && role == "", "an unmarked pod is read as %q in %q", role, group)
	e.must(e.reconcile(workers(2)).DecorateObject(pod, "worker"))
	want := e.target.ReadMarks(&corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec})
	group, role = reader.ReadMember(pod)
	e.check(group == want.Group && (role == want.Role || !e.has(podgroup.FeatureRoleMinimums)), "got %q in %q, want %+v", role, group, want)
}

func decorateTwice(e *env) {
	result := e.reconcile(workers(2))
	template := podTemplate("1")
	template.Labels, template.Annotations = map[string]string{"app": "x"}, map[string]string{"note": "y"}
	e.must(result.Decorate(template, "worker"))
	once := template.DeepCopy()
	e.must(result.Decorate(template, "worker"))
	e.check(equality.Semantic.DeepEqual(template, once), "the second time changed the template to %+v", template)
	e.check(template.Labels["app"] == "x" && template.Annotations["note"] == "y" &&
		equality.Semantic.DeepEqual(template.Spec.Containers, podTemplate("1").Spec.Containers), "the template lost something: %+v", template)
}

func schedulerName(e *env) {
	ours := e.backend.Describe().SchedulerName
	for _, own := range []string{"", corev1.DefaultSchedulerName, ours, "another"} {
		want := ours
		if ours == "" || own == "another" {
			want = own
		}
		gang := workers(2)
		template := gang.Roles[0].Template
		template.Spec.SchedulerName = own
		result := e.reconcile(gang)
		e.must(result.Decorate(template, "worker"))
		e.check(template.Spec.SchedulerName == want, "%q became %q, want %q", own, template.Spec.SchedulerName, want)
		reported := slices.ContainsFunc(result.Warnings, func(w podgroup.Warning) bool { return w.Reason == podgroup.WarningSchedulerKept })
		e.check(reported == (ours != "" && want != ours), "%q: got the warnings %v", own, result.Warnings)
	}
}

func anotherGroupsTemplate(e *env) {
	other, err := e.gangs.Plan(e.ctx, e.newOwner("Job", "other"), workers(2))
	e.must(err)
	template := podTemplate("1")
	e.must(other.Decorate(template, "worker"))
	template.Spec.SchedulerName = ""
	before := template.DeepCopy()
	err = e.reconcile(workers(2)).Decorate(template, "worker")
	e.check(errors.Is(err, decorate.ErrConflict), "got %v, want decorate.ErrConflict", err)
	e.check(equality.Semantic.DeepEqual(template, before), "the template changed to %+v", template)
}

func longNames(e *env) {
	var groups []string
	for _, last := range []string{"a", "b"} {
		e.job = e.newOwner("Job", e.name(strings.Repeat("x", 69))[:69]+last)
		result := e.reconcile(workers(2))
		group := e.marksOf(result, "worker").Group
		e.check(len(group) <= 63 && !slices.Contains(groups, group), "got the group %q after %q", group, groups)
		e.check(!e.has(podgroup.FeatureStorage) || !e.isGone(group), "the pods name the group %q, which does not exist", group)
		e.check(e.marksOf(e.reconcile(workers(2)), "worker").Group == group, "the name is not stable")
		groups = append(groups, group)
	}
}

func optOut(e *env) {
	gang := workers(2)
	e.reconcile(gang)
	for mode, scheduler := range map[podgroup.Mode]string{podgroup.ModeOff: "", podgroup.ModeSchedulerOnly: e.backend.Describe().SchedulerName} {
		gang.Mode = mode
		result := e.reconcile(gang)
		got, want := podTemplate("1"), podTemplate("1")
		want.Spec.SchedulerName = scheduler
		e.must(result.Decorate(got, "worker"))
		e.check(equality.Semantic.DeepEqual(got, want) && !result.DelayPodCreation(), "%s: got the template %+v and the status %+v", mode, got, result.Status)
		e.check(!e.has(podgroup.FeatureStorage) || e.isGone(e.key.Name), "%s: the group remains", mode)
	}
}
