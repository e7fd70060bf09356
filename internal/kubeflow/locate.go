package kubeflow

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/gangkit/gangkit/internal/backend/contract"
)

var rolePath = regexp.MustCompile(`^roles\[(\d+)\](.*)`)

// Field turns a path in the job's Gang into the path in the job.
func (j *Job) Field(gangPath string) string {
	const policy = "spec.runPolicy.schedulingPolicy."
	replicas := "spec." + replicaFields[j.Object.GetKind()]
	if parts := rolePath.FindStringSubmatch(gangPath); parts != nil {
		if parts[2] == ".minMember" {
			return "spec.elasticPolicy.minReplicas"
		}
		if i, err := strconv.Atoi(parts[1]); err == nil && i < len(j.Gang.Roles) {
			return replicas + "." + j.Gang.Roles[i].Name + strings.TrimPrefix(parts[2], ".name")
		}
	}
	switch {
	case gangPath == "minMember":
		return policy + "minAvailable"
	case gangPath == "priorityClassName":
		return policy + "priorityClass"
	case gangPath == "scheduleTimeout":
		return policy + "scheduleTimeoutSeconds"
	case gangPath == "queue" || strings.HasPrefix(gangPath, "minResources"):
		return policy + gangPath
	case strings.HasPrefix(gangPath, "roles"):
		return replicas
	default:
		return strings.TrimPrefix(gangPath, "owner.")
	}
}

// Locate makes gangkit's validation errors name the job's own fields.
func (j *Job) Locate(err error) error {
	return contract.Located(err, j.Field)
}
