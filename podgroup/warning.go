package podgroup

import "github.com/gangkit/gangkit/internal/keys"

// A Warning is something that the job's author should know. It never stops a job that runs.
type Warning struct {
	Reason WarningReason
	// Field is a path in the [Gang], such as queue or roles[0].template, or else pods or a path below owner. For
	// WarningUnkept it is a path in the native object.
	Field string
	// Feature is what was lost, if anything.
	Feature Feature
	Message string
}

func (w Warning) String() string { return w.Field + ": " + w.Message }

// A WarningReason is a stable word for a kind of [Warning].
type WarningReason string

const (
	// WarningUnsupported means that a setting was dropped because the backend lacks its feature.
	WarningUnsupported WarningReason = "Unsupported"
	// WarningIgnored means that a setting has no effect: another overrides it, the job has no gang, or no room can be kept
	// for later pods. With [Options.Strict], or for a required topology, a job that has not started is refused.
	WarningIgnored WarningReason = "Ignored"
	// WarningInvalid means that a setting is not valid. A job that has not started is refused.
	WarningInvalid WarningReason = "Invalid"
	// WarningStoredKept means that the stored group keeps its queue, priority or the like, and the job asks for another.
	WarningStoredKept WarningReason = "StoredKept"
	// WarningSchedulerLimit means that the scheduler is known to handle a part of the job badly.
	WarningSchedulerLimit WarningReason = "SchedulerLimit"
	// WarningNoPreemption says what keeps a waiting gang with a priority class from preempting
	// others. It is in the condition's message, and in no event.
	WarningNoPreemption WarningReason = "NoPreemption"
	// WarningUnkept means that the server dropped or altered a field that was written.
	WarningUnkept WarningReason = "Unkept"
	// WarningSchedulerKept means that a template keeps a scheduler that may not know the gang.
	WarningSchedulerKept WarningReason = "SchedulerKept"
	// WarningTinyQuantity means that an amount of bytes looks like a mistyped unit.
	WarningTinyQuantity WarningReason = "TinyQuantity"
	// WarningNoRequests means that the scheduler does not gang-schedule pods that request nothing.
	WarningNoRequests WarningReason = "NoRequests"
	// WarningUnknownRole means that a live pod is of none of the gang's roles.
	WarningUnknownRole WarningReason = "UnknownRole"
	// WarningOutsideGroup means that a live pod does not name the gang's group.
	WarningOutsideGroup WarningReason = "OutsideGroup"
)

func (f UnkeptField) warning() Warning {
	if f.Path == keys.OwnedPath {
		return Warning{
			Reason: WarningUnkept, Field: f.Path,
			Message: "a webhook strips this annotation, or the operator's cache hides it; each restart of the operator then costs a request, and may leave a dropped setting on the group",
		}
	}
	return Warning{
		Reason:  WarningUnkept,
		Field:   f.Path,
		Feature: f.Feature,
		Message: "the server did not keep this field: its CRD is too old, a feature gate is off or a webhook changed it; once that is fixed, a new group will have it",
	}
}
