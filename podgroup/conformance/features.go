package conformance

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gangkit/gangkit/fake"
	"github.com/gangkit/gangkit/podgroup"
)

// A probe uses one feature in a gang of four workers, and recognises it in a spec.
type probe struct {
	feature podgroup.Feature
	use     func(e *env, gang *podgroup.Gang)
	shows   func(e *env, spec podgroup.Spec) bool
}

func probes() []probe {
	const zone = "zone"
	topology := func(feature podgroup.Feature, want podgroup.Topology) probe {
		return probe{
			feature,
			func(_ *env, g *podgroup.Gang) { g.Topology = &want },
			func(_ *env, s podgroup.Spec) bool { return s.Topology != nil && *s.Topology == want },
		}
	}
	total := func(feature podgroup.Feature, name corev1.ResourceName) probe {
		return probe{
			feature,
			func(_ *env, g *podgroup.Gang) { g.MinResources = corev1.ResourceList{name: resource.MustParse("7")} },
			func(_ *env, s podgroup.Spec) bool { return s.MinResources[name].Equal(resource.MustParse("7")) },
		}
	}
	return []probe{
		total(podgroup.FeatureMinResources, "example.com/widget"),
		total(podgroup.FeatureQuotaKeys, "requests.cpu"),
		topology(podgroup.FeatureRequiredTopology, podgroup.Topology{Level: zone, Required: true}),
		topology(podgroup.FeaturePreferredTopology, podgroup.Topology{Level: zone}),
		{
			podgroup.FeatureRoleMinimums,
			func(_ *env, g *podgroup.Gang) {
				g.Roles = append(g.Roles, podgroup.Role{Name: "spare", Replicas: 10, MinMember: new(int32(0)), Template: podTemplate("1")})
			},
			func(_ *env, s podgroup.Spec) bool {
				return s.Role("worker") != nil && s.Role("worker").MinMember == 4 && (s.Role("spare") == nil || s.Role("spare").MinMember == 0)
			},
		},
		{
			podgroup.FeatureQueue,
			func(_ *env, g *podgroup.Gang) { g.Queue = "team-a" },
			func(_ *env, s podgroup.Spec) bool { return s.Queue == "team-a" },
		},
		{
			podgroup.FeaturePriority,
			func(e *env, g *podgroup.Gang) { g.PriorityClassName = e.target.PriorityClass },
			func(e *env, s podgroup.Spec) bool { return s.PriorityClassName == e.target.PriorityClass },
		},
		{
			podgroup.FeaturePreemptibility,
			func(_ *env, g *podgroup.Gang) { g.Preemptible = new(false) },
			func(_ *env, s podgroup.Spec) bool { return s.Preemptible != nil && !*s.Preemptible },
		},
		{
			podgroup.FeatureDisruptionMode,
			func(_ *env, g *podgroup.Gang) { g.DisruptionMode = podgroup.DisruptAll },
			func(_ *env, s podgroup.Spec) bool { return s.DisruptionMode == podgroup.DisruptAll },
		},
		{
			podgroup.FeatureScheduleTimeout,
			func(_ *env, g *podgroup.Gang) { g.ScheduleTimeout = 90 * time.Second },
			func(_ *env, s podgroup.Spec) bool { return s.ScheduleTimeout == 90*time.Second },
		},
		{
			podgroup.FeatureRoleTopology,
			func(_ *env, g *podgroup.Gang) { g.Roles[0].Topology = &podgroup.Topology{Level: zone} },
			func(_ *env, s podgroup.Spec) bool {
				return s.Role("worker") != nil && s.Role("worker").Topology != nil && *s.Role("worker").Topology == podgroup.Topology{Level: zone}
			},
		},
		{
			podgroup.FeatureSubgroups,
			func(_ *env, g *podgroup.Gang) {
				g.Roles[0].Subgroup = &podgroup.Subgroup{Size: 2, IndexLabel: "replica"}
			},
			func(_ *env, s podgroup.Spec) bool {
				role := s.Role("worker")
				return role != nil && role.Subgroup != nil && *role.Subgroup == podgroup.Subgroup{Size: 2, IndexLabel: "replica"}
			},
		},
	}
}

func featureCases() []testCase[*env] {
	cases := []testCase[*env]{
		{decides: podgroup.FeatureStorage, run: storageFeature},
		{decides: podgroup.FeatureUpdate, run: updateFeature},
		{decides: podgroup.FeatureAdmission, run: admissionFeature},
		{decides: podgroup.FeatureSubgroupIndexes, run: replicasFeature},
	}
	for _, p := range probes() {
		cases = append(cases, testCase[*env]{decides: p.feature, run: p.run})
	}
	for i := range cases {
		cases[i].name = "Feature" + string(cases[i].decides)
		cases[i].rule = "If claimed, " + string(cases[i].decides) + " works; if not, its use is refused or reported."
	}
	return cases
}

func (p probe) run(e *env) {
	gang := workers(4)
	p.use(e, &gang)
	if e.has(p.feature) {
		result := e.reconcile(gang)
		spec := e.specOf(result)
		isLoss := func(warning podgroup.Warning) bool { return warning.Reason != podgroup.WarningNoPreemption }
		e.check(!slices.ContainsFunc(result.Warnings, isLoss), "got warnings: %v", result.Warnings)
		e.check(spec.MinMember == 4 && p.shows(e, spec), "the setting did not reach the scheduler: %+v", spec)
		if e.has(podgroup.FeatureStorage) {
			e.check(p.shows(e, e.stored().Spec), "Get does not read the setting back: %+v", e.stored().Spec)
		}
		return
	}

	// A backend with every feature resolves the gang and drops nothing.
	resolver, err := podgroup.NewManager(fake.New(fake.Options{}), podgroup.Options{})
	e.must(err)
	if p.feature != podgroup.FeatureMinResources && p.feature != podgroup.FeatureQuotaKeys {
		gang.OmitResources = true
	}
	plan, err := resolver.Plan(e.ctx, e.job, gang)
	e.must(err)
	if e.has(podgroup.FeatureStorage) {
		_, err = e.backend.Create(e.ctx, plan.Group)
	} else {
		err = e.backend.Decorate(podTemplate("1"), podgroup.Member{Group: e.key, Role: "worker", Spec: &plan.Group.Spec})
	}
	e.check(errors.Is(err, errors.ErrUnsupported), "the backend took a setting that it does not claim: %v", err)

	result, err := e.newManager(podgroup.Options{Strict: true}).Reconcile(e.ctx, e.job, gang, podgroup.PodsOf(e.pods, roleLabel))
	e.must(err)
	e.check(errors.Is(result.Refusal, errors.ErrUnsupported), "a strict Manager gave %v, want ErrUnsupported", result.Refusal)
	result, err = e.try(e.job, gang)
	e.must(err)
	if p.feature == podgroup.FeatureRequiredTopology {
		e.check(errors.Is(result.Refusal, errors.ErrUnsupported) && result.DelayPodCreation(), "a required topology was dropped: %v", result.Status)
		return
	}
	e.must(result.Refusal)
	wholeTotalLost := p.feature == podgroup.FeatureQuotaKeys && warnsOf(result, podgroup.FeatureMinResources)
	e.check(warnsOf(result, p.feature) || wholeTotalLost, "the loss is not reported: %v", result.Warnings)
	e.check(!p.shows(e, e.specOf(result)) || p.feature == podgroup.FeatureRoleMinimums, "a dropped setting reached the scheduler")
}

func storageFeature(e *env) {
	gang := workers(3)
	gang.Labels, gang.Annotations = map[string]string{"team": "a"}, map[string]string{"example.com/note": `"~/{x}" é`}
	result := e.reconcile(gang)
	e.check(e.specOf(result).MinMember == 3, "got the minimum %d, want 3", e.specOf(result).MinMember)
	if !e.has(podgroup.FeatureStorage) {
		_, err := e.backend.Create(e.ctx, e.newGroup())
		e.check(errors.Is(err, errors.ErrUnsupported), "Create gave %v, want ErrUnsupported", err)
		e.check(warnsOf(result, podgroup.FeatureStorage), "lost labels are not reported: %v", result.Warnings)
		e.check(!e.release(), "Release deleted something")
		return
	}
	group := e.stored()
	e.check(result.Operation == podgroup.OperationCreated && group.UID == result.Group.UID, "the result does not describe the create: %+v", result)
	e.check(metav1.IsControlledBy(group, e.job), "the job does not control its group: %+v", group.OwnerReferences)
	e.check(group.Labels["team"] == "a" && group.Annotations["example.com/note"] == gang.Annotations["example.com/note"], "got the metadata %+v", group.ObjectMeta)
}

func updateFeature(e *env) {
	if !e.has(podgroup.FeatureStorage) {
		_, err := e.backend.Update(e.ctx, e.newGroup())
		e.check(errors.Is(err, errors.ErrUnsupported) && !e.has(podgroup.FeatureUpdate), "Update without storage gave %v", err)
		return
	}
	claimed := slices.DeleteFunc(probes(), func(p probe) bool { return !e.has(p.feature) })
	if len(claimed) == 0 {
		e.Skip("the backend claims no setting that could be updated")
	}
	for _, p := range claimed {
		plain, changed := workers(4), workers(4)
		p.use(e, &changed)
		e.reconcile(plain)
		result, err := e.try(e.job, changed)
		e.must(err)
		if !e.has(podgroup.FeatureUpdate) {
			sharesOnly := p.feature == podgroup.FeatureRoleMinimums && result.Refusal == nil
			e.check(sharesOnly || (errors.Is(result.Refusal, podgroup.ErrImmutable) && result.DelayPodCreation()), "adding %s gave %v, want ErrImmutable", p.feature, result.Refusal)
			continue
		}
		e.must(result.Refusal)
		e.check(p.shows(e, e.specOf(result)), "%s was not added: %+v", p.feature, e.specOf(result))
	}
}

func admissionFeature(e *env) {
	result := e.reconcile(workers(2))
	if !e.has(podgroup.FeatureAdmission) {
		e.check(!result.DelayPodCreation(), "pods are delayed, and nothing will admit them: %+v", result.Status)
		return
	}
	condition := result.Condition()
	e.check(result.DelayPodCreation(), "pods may be created before the group is admitted")
	e.check(condition.Status == metav1.ConditionFalse && condition.Message != "", "the delay has no reason: %+v", condition)
	e.wantWake("the admission", func() { e.must(e.target.Admit(e.ctx, e.key)) }, func(*podgroup.PodGroup) bool {
		return !e.reconcile(workers(2)).DelayPodCreation()
	})
}
