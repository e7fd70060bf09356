// Package kubeflow reads Kubeflow's training jobs as gangs. It takes unstructured
// objects, so that one malformed job is an error about that job alone.
package kubeflow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/gangkit/gangkit/internal/decode"
	"github.com/gangkit/gangkit/podgroup"
)

// Group is the API group of every job kind.
const Group = "kubeflow.org"

// JobLabel is on each of a job's pods. Its value is the job's [ShortName].
const JobLabel = "training.kubeflow.org/job-name"

// RoleLabel holds a pod's role, in lower case.
const RoleLabel = "training.kubeflow.org/replica-type"

var replicaFields = map[string]string{
	"JAXJob":     "jaxReplicaSpecs",
	"MPIJob":     "mpiReplicaSpecs",
	"PaddleJob":  "paddleReplicaSpecs",
	"PyTorchJob": "pytorchReplicaSpecs",
	"TFJob":      "tfReplicaSpecs",
	"XGBoostJob": "xgbReplicaSpecs",
}

// roleOrder decides which pods a partial minimum takes. Other roles follow by name.
var roleOrder = []string{"master", "chief", "launcher", "ps", "worker"}

// Kinds returns the job kinds.
func Kinds() []string { return slices.Sorted(maps.Keys(replicaFields)) }

// IsJob reports whether an object is meant as a job, even if its kind or apiVersion is mistyped.
func IsJob(object *unstructured.Unstructured) bool {
	for _, replicas := range replicaFields {
		if _, found, _ := unstructured.NestedFieldNoCopy(object.Object, "spec", replicas); found {
			return true
		}
	}
	return replicaFields[object.GetKind()] != "" && strings.HasPrefix(object.GetAPIVersion(), Group+"/")
}

// IsSuspended reads that one field, of a job that may be malformed in others.
func IsSuspended(object *unstructured.Unstructured) bool {
	suspended, _, _ := unstructured.NestedBool(object.Object, "spec", "runPolicy", "suspend")
	return suspended
}

// A Job is a job's spec in gangkit's terms.
type Job struct {
	Object *unstructured.Unstructured
	// Gang's roles are in order of importance. The first decides when the job is done.
	Gang      podgroup.Gang
	Suspended bool
	// ManagedElsewhere is set if runPolicy.managedBy names another controller.
	ManagedElsewhere bool
	// UnknownFields are paths in the spec that mean nothing to Kubeflow, and so
	// are likely to be typing errors.
	UnknownFields []string
	// Doubts are about valid settings that the job's author may not have meant.
	Doubts []string
}

// A Role is one entry of a job's replica specs.
type Role = podgroup.Role

type replicaSpec struct {
	Replicas      *int32                 `json:"replicas"`
	Template      corev1.PodTemplateSpec `json:"template"`
	RestartPolicy string                 `json:"restartPolicy"`
}

type schedulingPolicy struct {
	MinAvailable           *int32              `json:"minAvailable"`
	Queue                  string              `json:"queue"`
	MinResources           corev1.ResourceList `json:"minResources"`
	PriorityClass          string              `json:"priorityClass"`
	ScheduleTimeoutSeconds int32               `json:"scheduleTimeoutSeconds"`
}

type jobSpec struct {
	RunPolicy struct {
		Suspend   bool   `json:"suspend"`
		ManagedBy string `json:"managedBy"`
	} `json:"runPolicy"`
	ElasticPolicy struct {
		MinReplicas *int32 `json:"minReplicas"`
		MaxReplicas *int32 `json:"maxReplicas"`
	} `json:"elasticPolicy"`
	LauncherCreationPolicy string `json:"launcherCreationPolicy"`
}

// otherFields are the paths that Kubeflow knows and jobSpec lacks, but for the replica specs.
var otherFields = strings.Fields(`
	cleanPodPolicy enableDynamicWorker mainContainer mpiImplementation nprocPerNode runLauncherAsWorker
	slotsPerWorker sshAuthMountPath successPolicy
	runPolicy.activeDeadlineSeconds runPolicy.backoffLimit runPolicy.cleanPodPolicy runPolicy.schedulingPolicy
	runPolicy.ttlSecondsAfterFinished
	elasticPolicy.maxRestarts elasticPolicy.metrics elasticPolicy.nProcPerNode elasticPolicy.rdzvBackend
	elasticPolicy.rdzvConf elasticPolicy.rdzvHost elasticPolicy.rdzvId elasticPolicy.rdzvPort elasticPolicy.standalone`)

// Read returns an error that names the field if the job is malformed. What gangkit
// checks, such as a minimum above the replicas, is left to it; see [Job.Locate].
func Read(object *unstructured.Unstructured) (*Job, error) {
	if replicaFields[object.GetKind()] == "" {
		return nil, field.NotSupported(field.NewPath("kind"), object.GetKind(), Kinds())
	}
	isMPIv2 := object.GetKind() == "MPIJob" && object.GetAPIVersion() == Group+"/v2beta1"
	if object.GetAPIVersion() != Group+"/v1" && !isMPIv2 {
		return nil, field.Invalid(field.NewPath("apiVersion"), object.GetAPIVersion(), "is not a version of "+object.GetKind()+" that is supported")
	}
	if _, _, err := decode.Field[metav1.ObjectMeta](object, "metadata"); err != nil {
		return nil, err
	}
	spec, unknown, err := decode.Field[jobSpec](object, "spec")
	if err != nil {
		return nil, err
	}
	unknown = slices.DeleteFunc(unknown, func(path string) bool {
		path = strings.TrimPrefix(path, "spec.")
		return path == replicaFields[object.GetKind()] || slices.Contains(otherFields, path)
	})
	policy, unknownInPolicy, err := decode.Field[schedulingPolicy](object, "spec", "runPolicy", "schedulingPolicy")
	if err != nil {
		return nil, err
	}
	managedBy := spec.RunPolicy.ManagedBy
	job := &Job{
		Object:           object,
		Suspended:        spec.RunPolicy.Suspend,
		ManagedElsewhere: managedBy != "" && !strings.HasPrefix(managedBy, Group+"/"),
		UnknownFields:    append(unknown, unknownInPolicy...),
		Gang: podgroup.Gang{
			MinMember:         policy.MinAvailable,
			MinResources:      policy.MinResources,
			Queue:             policy.Queue,
			PriorityClassName: policy.PriorityClass,
			ScheduleTimeout:   time.Duration(policy.ScheduleTimeoutSeconds) * time.Second,
		},
	}
	if err := job.readRoles(&spec); err != nil {
		return nil, err
	}
	if least := spec.ElasticPolicy.MinReplicas; least != nil && *least == 1 && policy.MinAvailable == nil {
		job.doubtElasticity()
	}
	if isMPIv2 {
		job.Gang.Queue = cmp.Or(job.Gang.Queue, object.GetAnnotations()["scheduling.volcano.sh/queue-name"])
		for _, role := range job.Gang.Roles {
			job.Gang.PriorityClassName = cmp.Or(job.Gang.PriorityClassName, role.Template.Spec.PriorityClassName)
		}
	}
	return job, nil
}

func (j *Job) readRoles(spec *jobSpec) error {
	kind := j.Object.GetKind()
	at := field.NewPath("spec", replicaFields[kind])
	replicas, unknown, err := decode.Field[map[string]replicaSpec](j.Object, "spec", replicaFields[kind])
	switch {
	case err != nil:
		return err
	case len(replicas) == 0:
		return field.Required(at, "")
	}
	j.UnknownFields = append(j.UnknownFields, unknown...)
	for _, name := range slices.SortedFunc(maps.Keys(replicas), byImportance) {
		replica := replicas[name]
		if len(replica.Template.Spec.Containers) == 0 {
			return field.Required(at.Child(name, "template", "spec", "containers"), "")
		}
		if problems := validation.IsDNS1123Label(strings.ToLower(name)); len(problems) > 0 {
			return field.Invalid(at, name, "a role's name is part of its pods' names: "+problems[0])
		}
		// ExitCode is Kubeflow's own policy, under which the operator does the restarting.
		replica.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		if policy := corev1.RestartPolicy(replica.RestartPolicy); policy == corev1.RestartPolicyAlways || policy == corev1.RestartPolicyOnFailure {
			replica.Template.Spec.RestartPolicy = policy
		}
		// Before gangkit sees the template: for YuniKorn, it must know which roles an affinity selects.
		metav1.SetMetaDataLabel(&replica.Template.ObjectMeta, JobLabel, ShortName(j.Object))
		metav1.SetMetaDataLabel(&replica.Template.ObjectMeta, RoleLabel, strings.ToLower(name))

		role := podgroup.Role{Name: name, Replicas: ptr.Deref(replica.Replicas, 1), Template: &replica.Template}
		switch isWorker := strings.EqualFold(name, "worker"); {
		case kind == "MPIJob" && isWorker:
			role.Replicas = ptr.Deref(replica.Replicas, 0)
		case kind == "MPIJob":
			role.Late = spec.LauncherCreationPolicy == "WaitForWorkersReady"
		case isWorker && (kind == "PyTorchJob" || kind == "PaddleJob"):
			role.MinMember = spec.ElasticPolicy.MinReplicas
			if most := spec.ElasticPolicy.MaxReplicas; role.MinMember == nil && most != nil {
				role.MinMember = new(max(min(*most, role.Replicas), 0)) // a missing bound copies the other
			}
		}
		j.Gang.Roles = append(j.Gang.Roles, role)
	}
	return nil
}

// doubtElasticity is for the many jobs that copy minReplicas from an example, and need all of their workers.
func (j *Job) doubtElasticity() {
	var pods int64
	for _, role := range j.Gang.Roles {
		pods += int64(role.Replicas)
	}
	if slices.ContainsFunc(j.Gang.Roles, func(role Role) bool { return role.MinMember != nil && role.Replicas > 1 }) {
		j.Doubts = append(j.Doubts, fmt.Sprintf(
			"spec.elasticPolicy.minReplicas: 1 worker is enough to start the job; if it needs all %d pods, set spec.runPolicy.schedulingPolicy.minAvailable to %[1]d", pods))
	}
}

func byImportance(a, b string) int {
	rank := func(name string) int {
		if i := slices.Index(roleOrder, strings.ToLower(name)); i >= 0 {
			return i
		}
		return len(roleOrder)
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b))
}
