package inspect

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/podgroup"
)

// A Forecast is the answer for gangs that have not been submitted.
type Forecast struct {
	// Job is KIND/NAME.
	Job       string `json:"job"`
	Namespace string `json:"namespace"`
	Backend   string `json:"backend"`
	// Groups are gangs of the job that are alike. The report is for one of them alone.
	Groups []string `json:"groups"`
	*fit.Report
}

// Fit checks the gangs of every good job in the files, and reports whether all jobs were good.
func (in *Inspector) Fit(ctx context.Context, backendName string, files *plan.Files) (_ []Forecast, ok bool, _ error) {
	gangs, err := in.Manager(ctx, backendName)
	if err != nil {
		return nil, false, err
	}
	forecasts, questions := []Forecast{}, []*question{}
	ok = files.Each(func(job *plan.Job, warn func(string)) error {
		plans, err := job.Plan(ctx, gangs, warn)
		var last *podgroup.PodGroup
		for _, each := range plans {
			switch group := each.Group; {
			case group == nil:
				warn("it needs no gang, so there is nothing to check")
			case last != nil && keyOf(&last.Spec) == keyOf(&group.Spec):
				forecasts[len(forecasts)-1].Groups = append(forecasts[len(forecasts)-1].Groups, group.Name)
			default:
				q := &question{Request: fit.Request{Backend: gangs.Describe(), Group: group.DeepCopy()}, report: new(fit.Report)}
				last, questions = group, append(questions, q)
				forecasts = append(forecasts, Forecast{job.Object.GetKind() + "/" + job.Object.GetName(), group.Namespace, q.Backend.Name, []string{group.Name}, q.report})
			}
		}
		return err
	})
	return forecasts, ok, in.answer(ctx, questions, func(*corev1.Pod) {})
}

// keyOf has all that a spec's fit depends on. It leaves out the templates' metadata, which differs from replica to replica.
func keyOf(spec *podgroup.Spec) string {
	bare := *spec
	bare.RunID = ""
	bare.Extensions = nil
	bare.Roles = slices.Clone(spec.Roles)
	for i, role := range bare.Roles {
		if role.Template != nil {
			bare.Roles[i].Template = &corev1.PodTemplateSpec{Spec: role.Template.Spec}
		}
	}
	key, _ := json.Marshal(bare) // it has only plain data
	return string(key)
}

// A question is one gang to check.
type question struct {
	fit.Request
	// assumed is what the request leaves out.
	assumed []string
	// unexplained is set if the scheduler holds the gang and gives no cause.
	unexplained bool
	// report gets the answer.
	report  *fit.Report
	holders []Holder
}

// answer reads the cluster once for all questions, and shows each bound pod to see.
func (in *Inspector) answer(ctx context.Context, questions []*question, see func(*corev1.Pod)) error {
	if len(questions) == 0 {
		return nil
	}
	cluster, hasNodes, err := in.readNodes(ctx, questions, see)
	if err != nil {
		return err
	}
	ignored, err := in.resourcesOffNodes(ctx)
	if err != nil {
		return err
	}
	quotas, queues := map[string][]corev1.ResourceQuota{}, map[string]queueTree{}
	for _, q := range questions {
		namespace, backend := q.Group.Namespace, q.Backend.Name
		if _, read := quotas[namespace]; !read {
			quotas[namespace] = nil
			keep := func(quota *corev1.ResourceQuota) { quotas[namespace] = append(quotas[namespace], *quota) }
			if _, err := each(ctx, in, "resource quotas", &corev1.ResourceQuotaList{}, keep, client.InNamespace(namespace)); err != nil {
				return err
			}
		}
		if _, read := queues[backend]; !read {
			if queues[backend], err = in.readQueues(ctx, backend); err != nil {
				return err
			}
		}
		q.Quotas, q.Queues, q.IgnoreNodes = quotas[namespace], queues[backend].limitsOn(q.Group.Spec.Queue), q.IgnoreNodes || !hasNodes
		q.IgnoredResources = ignored
		if len(q.Quotas) > 0 {
			ranges, err := in.lookups.limitRangesIn(ctx, namespace)
			if err != nil {
				return err
			}
			q.HasNoLimitRange = ranges != nil && len(ranges.Items) == 0
		}
		*q.report = cluster.Check(q.Request)
		queues[backend].judge(q)
		q.report.NotConsidered = append(q.report.NotConsidered, q.assumed...)
	}
	return nil
}

// resourcesOffNodes returns those that pods can get although no node's status has them.
func (in *Inspector) resourcesOffNodes(ctx context.Context) ([]corev1.ResourceName, error) {
	names := slices.Clone(in.Options.Manager.IgnoredResources)
	_, err := each(ctx, in, "device classes", &resourcev1.DeviceClassList{}, func(class *resourcev1.DeviceClass) {
		names = append(names, corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix+class.Name))
		if name := class.Spec.ExtendedResourceName; name != nil {
			names = append(names, corev1.ResourceName(*name))
		}
	})
	if meta.IsNoMatchError(err) { // the cluster is from before dynamic resource allocation
		return names, nil
	}
	return names, err
}

func (in *Inspector) readNodes(ctx context.Context, questions []*question, see func(*corev1.Pod)) (_ *fit.Cluster, allowed bool, _ error) {
	domains, err := in.readHyperNodes(ctx, questions)
	if err != nil {
		return nil, false, err
	}
	cluster := &fit.Cluster{}
	allowed, err = each(ctx, in, "nodes", &corev1.NodeList{}, func(node *corev1.Node) {
		if labels := domains.labelsOf(node); len(labels) > 0 {
			maps.Copy(labels, node.Labels)
			node.Labels = labels
		}
		cluster.AddNode(node)
	})
	if !allowed {
		in.IsBlind = true
		return cluster, false, err
	}
	running := client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie("spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")}
	addPod := func(pod *corev1.Pod) {
		cluster.AddPod(pod)
		see(pod)
	}
	everywhere, err := each(ctx, in, "other namespaces' pods", &corev1.PodList{}, addPod, running)
	if err == nil && !everywhere { // less is known to be taken, so a refusal is still a proof
		_, err = each(ctx, in, "the gangs' pods", &corev1.PodList{}, addPod, running, client.InNamespace(questions[0].Group.Namespace))
		for _, q := range questions {
			q.assumed = append(q.assumed, "other namespaces' pods, so less may be free than is shown")
		}
	}
	return cluster, true, err
}
