package podgroup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/census"
	"github.com/gangkit/gangkit/internal/names"
)

// observed is what exists of a job.
type observed struct {
	// gangs are in the order of the job's.
	gangs []facts
	// leftovers are the groups of earlier runs, and those of a set that none of its gangs wants,
	// and err says why they are not known.
	leftovers []groupFacts
	err       error
	// hasOutsiders is set if a live pod of a set names no group.
	hasOutsiders bool
}

// facts are what exists of a gang.
type facts struct {
	storedGroups
	name string
	// sparePrefix is empty if the gang has no groups for spare replicas, and wants none.
	sparePrefix string
	pods        *census.Gang
	// deleted is the last version of a group that is lost, if the backend remembers it.
	deleted *PodGroup
	// ended is the gang's last run, on a backend that stores no group.
	ended   endedRun
	history history
	// heldBack is the number of live pods that were created after the gang gave way.
	heldBack int32
	// stall is what the step before decide has made of all this.
	stall stallVerdict
	now   time.Time
}

// storedGroups have their Spec only where the decision depends on that.
type storedGroups struct {
	// stored is nil if there is no group of the gang's name.
	stored *PodGroup
	spares map[string]*PodGroup
	// err says why they are not known.
	err error
}

// groupFacts are what exists of one group.
type groupFacts struct {
	stored *PodGroup
	pods   *census.Census
	// gangHasPods is set if there are live pods in any of its gang's groups.
	gangHasPods bool
	// mayReturn is set if its gang has left a set, as a replica does while it restarts.
	mayReturn bool
	now       time.Time
	err       error
}

// observe reads the stored groups from the backend's cache, and counts the pods.
func (m *Manager) observe(ctx context.Context, j *job) observed {
	now := time.Now()
	o := observed{gangs: make([]facts, len(j.gangs))}
	directory := m.directoryOf(j)
	listed := make([]*PodGroup, len(j.gangs))
	if j.isSet {
		o.leftovers, o.err = m.observeSet(ctx, j, directory, listed, now)
	} else {
		for _, group := range j.gangs[0].earlierRuns {
			o.leftovers = append(o.leftovers, leftover(group, now))
		}
	}
	for i, w := range j.gangs {
		o.gangs[i] = m.observeGroups(ctx, w, listed[i], now)
	}
	o.hasOutsiders = m.countPods(j, directory, o)
	for i, g := range o.leftovers {
		o.leftovers[i] = m.withReservation(ctx, g)
	}
	for i, w := range j.gangs {
		f := &o.gangs[i]
		if m.stores {
			f.deleted = m.readDeleted(ctx, w, *f)
		} else {
			f.ended = m.observeRun(w, *f)
		}
	}
	return o
}

// observeGroups returns facts with no pods yet. listed is the gang's group if a brief list has had it.
func (m *Manager) observeGroups(ctx context.Context, w *wanted, listed *PodGroup, now time.Time) facts {
	f := facts{name: w.key.Name, now: now}
	if m.splitsReplicas && !w.job.follows && w.job.pods.counts == nil {
		f.sparePrefix = names.SparePrefix(w.name)
	}
	f.storedGroups = m.readGroups(ctx, w.key, f.sparePrefix, listed, !w.needsStoredSpec())
	if len(f.spares) == 0 && !slices.ContainsFunc(w.roles, Role.isListed) {
		f.sparePrefix = ""
	}
	f.pods = m.newCensus(w, f.sparePrefix)
	f.history = m.observeHistory(w, f)
	return f
}

// observeAgain reads a gang's groups whole, after a decision has failed.
func (m *Manager) observeAgain(ctx context.Context, w *wanted, f facts) facts {
	f.storedGroups = m.readGroups(ctx, w.key, f.sparePrefix, nil, false)
	f.deleted = m.readDeleted(ctx, w, f)
	return f
}

// needsStoredSpec is false in the common case, in which the group is overwritten. A brief read
// then saves decoding it.
func (w *wanted) needsStoredSpec() bool {
	option := w.job.option
	return w.group == nil || w.stopped.Reason != "" || w.job.follows || option.createOnly || option.keepQueueAndPriority || w.stages != nil ||
		len(w.inherited) > 0 || slices.ContainsFunc(w.group.Spec.Roles, RoleSpec.isNested)
}

func (m *Manager) readGroups(ctx context.Context, key types.NamespacedName, sparePrefix string, listed *PodGroup, brief bool) storedGroups {
	if !m.stores || key.Name == "" {
		return storedGroups{}
	}
	stored := listed
	var err error
	if stored == nil || !brief {
		stored, err = m.backend.Get(ctx, GetRequest{Key: key, Brief: brief})
	}
	if apierrors.IsNotFound(err) {
		stored = nil
	} else if err != nil {
		return storedGroups{err: err}
	}
	spares, err := m.readSpares(ctx, key.Namespace, sparePrefix, brief)
	if err != nil {
		return storedGroups{err: err}
	}
	if brief && (outranksJob(stored) || slices.ContainsFunc(slices.Collect(maps.Values(spares)), outranksJob)) {
		return m.readGroups(ctx, key, sparePrefix, nil, false)
	}
	return storedGroups{stored: stored, spares: spares}
}

// outranksJob reports whether a stored group has a minimum or settings that its next version must respect.
func outranksJob(stored *PodGroup) bool {
	return stored != nil && (stored.EvictsPartial || stored.DeletionTimestamp != nil || len(stored.Spec.Inherited) > 0)
}

// readSpares also returns those of other owners, whose names the gang cannot use.
func (m *Manager) readSpares(ctx context.Context, namespace, prefix string, brief bool) (map[string]*PodGroup, error) {
	if prefix == "" {
		return nil, nil
	}
	groups, err := m.backend.List(ctx, ListRequest{Namespace: namespace, NamePrefix: prefix, Brief: brief})
	if len(groups) == 0 {
		return nil, err
	}
	spares := map[string]*PodGroup{}
	for _, group := range groups {
		if names.PrefixOfSpare(group.Name) == prefix {
			spares[group.Name] = group
		}
	}
	return spares, err
}

// readDeleted returns nil unless the gang's group is lost.
func (m *Manager) readDeleted(ctx context.Context, w *wanted, f facts) *PodGroup {
	if !m.stores || f.err != nil || !f.own().isLost() {
		return nil
	}
	deleted, err := m.backend.Get(ctx, GetRequest{Key: w.key, LastDeleted: true})
	if err != nil {
		return nil // the pods may still tell
	}
	return deleted
}

// observeSet puts each of the owner's groups in listed, at its gang's position. It returns the others, with no pods yet.
func (m *Manager) observeSet(ctx context.Context, j *job, gangs directory, listed []*PodGroup, now time.Time) ([]groupFacts, error) {
	if !m.stores || j.reference.UID == "" {
		return nil, nil
	}
	groups, err := m.ownGroups(ctx, j.owner)
	ofEarlierRuns := sets.New[string]()
	for _, w := range j.gangs {
		for _, group := range w.earlierRuns {
			ofEarlierRuns.Insert(group.Name)
		}
	}
	var leftovers []groupFacts
	for _, group := range groups {
		switch i, isWanted := gangs.find(group.Name); {
		case !isWanted:
			g := leftover(group, now)
			g.mayReturn = !ofEarlierRuns.Has(group.Name)
			leftovers = append(leftovers, g)
		case group.Name == j.gangs[i].key.Name:
			listed[i] = group
		}
	}
	return leftovers, err
}

// leftover has no pods yet.
func leftover(group *PodGroup, now time.Time) groupFacts {
	return groupFacts{stored: group, pods: &census.Census{Source: census.FromPods}, now: now}
}

// withReservation reads a leftover group whole if it is kept for its pods, and may reserve for more.
func (m *Manager) withReservation(ctx context.Context, g groupFacts) groupFacts {
	if !m.description.Has(FeatureAdmission) || g.pods.All.Members()+g.pods.All.Terminating == 0 {
		return g
	}
	whole, err := m.backend.Get(ctx, GetRequest{Key: g.stored.Key()})
	if err == nil {
		g.stored = whole
	}
	g.err = client.IgnoreNotFound(err)
	return g
}

// ownGroups returns the owner's groups that are the operator's to keep or delete.
func (m *Manager) ownGroups(ctx context.Context, owner client.Object) ([]*PodGroup, error) {
	groups, err := m.backend.List(ctx, ListRequest{Namespace: owner.GetNamespace(), OwnerUID: owner.GetUID(), Brief: true})
	if errors.Is(err, ErrNotInstalled) {
		return nil, nil // no group can exist, and a finalizer must not hang on that
	}
	return slices.DeleteFunc(groups, func(group *PodGroup) bool { return !group.OwnedBy(owner.GetUID()) || group.MadeByScheduler }), err
}

func (f facts) own() groupFacts { return f.of(f.name, f.stored) }

func (f facts) spare(name string) groupFacts { return f.of(name, f.spares[name]) }

func (f facts) of(name string, stored *PodGroup) groupFacts {
	return groupFacts{stored: stored, pods: f.pods.In(name), gangHasPods: f.pods.Whole.All.Live > 0, now: f.now, err: f.err}
}

// hasStarted reports whether a refusal could cost the job pods that it has, or has had.
func (f facts) hasStarted() bool {
	return f.pods.Whole.All.Live > 0 || (f.stored != nil && f.stored.Started)
}

// holdsNodes reports whether pods are bound, or else are likely to be.
func (g groupFacts) holdsNodes() bool {
	if g.pods.All.Bound > 0 || g.pods.Source == census.FromPods {
		return g.pods.All.Bound > 0
	}
	return g.pods.All.Live > 0 && (g.stored == nil || g.stored.Started)
}

// isLost reports whether the group has been deleted from under running pods.
func (g groupFacts) isLost() bool {
	return g.stored == nil && g.pods.All.Members() > 0 && g.holdsNodes()
}

func (g groupFacts) evictsPartial() bool { return g.stored != nil && g.stored.EvictsPartial }
