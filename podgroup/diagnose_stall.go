package podgroup

import (
	"fmt"
	"strings"
	"time"

	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/internal/memory"
	"github.com/gangkit/gangkit/internal/report"
	"github.com/gangkit/gangkit/internal/stall"
)

// stallInterval is how often a gang in overtime looks at its rivals. No event of its own tells.
const stallInterval = 5 * time.Second

func clockTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func endingMessage(r stall.Record) string {
	return fmt.Sprintf("The gang has been stalled since %s, and gives way: its pods are ended, and it starts again after a back-off.", clockTime(r.Since))
}

func statusOfGivingWay(r stall.Record) Status {
	if r.IsEnding() {
		return Status{State: StatePending, Reason: ReasonGivingWay, Message: endingMessage(r)}
	}
	message := fmt.Sprintf("The gang was stalled and has given way %s. It starts again at %s, or once no older gang is stalled.", cause.Count(int(r.Attempts), "time"), clockTime(r.Retry))
	return Status{State: StatePending, Reason: ReasonBackingOff, Message: message}
}

// summary says what a stalled gang holds, and since when.
func (v stallVerdict) summary() string {
	var held []string
	if v.facts.Bound > 0 {
		held = append(held, "nodes for "+cause.Count(int(v.facts.Bound), "pod"))
	} else if v.facts.Live > 0 {
		held = append(held, "quota for "+cause.Count(int(v.facts.Live), "pod"))
	}
	if v.facts.Bound == 0 && v.facts.Reserves && !v.givesUpReservation() {
		held = append(held, "a reservation")
	}
	if len(held) == 0 {
		return ""
	}
	return fmt.Sprintf("The gang has been stalled since %s: it holds %s, and needs %s.", clockTime(v.Since), cause.List(held), cause.Count(int(v.facts.Needed), "pod"))
}

// reportStall records one event for each stall, and one each time that the gang gives way.
func (m *Manager) reportStall(gang memory.Gang, before history, v stallVerdict) {
	switch {
	case v.HasGivenWay():
		m.stallEvents.Warn(gang, string(ReasonGivingWay), endingMessage(v.Record))
	case v.isStalled():
		m.stallEvents.Warn(gang, string(ReasonStalled), v.summary())
	case before.isKnown:
		m.stallEvents.Warn(gang, "", "")
	}
	if v.HasGivenWay() && !before.HasGivenWay() {
		m.count("give-way", OperationNone, nil)
	}
}

// diagnoseStall puts a stall ahead of the cause of the wait.
func (m *Manager) diagnoseStall(w *wanted, v stallVerdict, result Result) Result {
	if v.HasGivenWay() {
		result.goAhead = false
		result.liftsGates = false
	}
	if v.IsEnding() && v.facts.ToEnd > 0 {
		result.heldBackMark = v.Mark()
	}
	// Another's stored minimum leaves out late pods, and its record can be out of date.
	isWhole := w.job.follows && result.Status.State == StateScheduled && v.facts.Bound == v.facts.Live
	if v.isStalled() && result.Group != nil && !isWhole {
		result.Status = v.statusInPlaceOf(result.Status)
	}
	result.retriesPods = v.facts.LacksPods && !v.HasGivenWay() && (v.Attempts > 0 || (v.isStalled() && !v.giveWayAt.IsZero()))
	result.RequeueAfter = sooner(result.RequeueAfter, v.nextChange())
	if v.isOvertime {
		result.RequeueAfter = sooner(result.RequeueAfter, stallInterval)
	}
	if !m.stores && v.isKnown && w.recovery.shortest() > 0 { // or its history would expire
		result.RequeueAfter = sooner(result.RequeueAfter, maxRecheck)
	}
	return result
}

func (v stallVerdict) statusInPlaceOf(wait Status) Status {
	summary := v.summary()
	if summary == "" {
		wait.Message = report.WithNote(wait.Message, "no room is reserved for them meanwhile")
		return wait
	}
	if wait.State == StateScheduled {
		wait = Status{State: StateAdmitted}
	}
	if why := strings.TrimSuffix(wait.Message, "."); why != "" {
		summary = report.WithNote(summary, why)
	}
	if !v.giveWayAt.IsZero() {
		summary = report.WithNote(summary, "it gives way at "+clockTime(v.giveWayAt))
	}
	wait.Reason = ReasonStalled
	wait.Message = summary
	return wait
}

// nextChange is the time until the verdict changes although no pod does, or zero.
func (v stallVerdict) nextChange() (next time.Duration) {
	now := v.facts.Now
	await := func(t time.Time) {
		if t.After(now) {
			next = sooner(next, t.Sub(now))
		}
	}
	await(v.Retry)
	await(v.giveWayAt)
	if v.IsEnding() {
		await(v.GaveWay.Add(stall.LongestBackOff))
	}
	if !v.Since.IsZero() && !v.HasGivenWay() {
		await(v.Since.Add(stall.Settling))
		await(v.Since.Add(stall.IdleReservation))
	}
	return next
}
