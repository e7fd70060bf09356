package fit_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/internal/testing/testjob"
	"github.com/gangkit/gangkit/podgroup"
)

type size struct{ cpu, memory int }

// A puzzle is small enough to try every placement.
type puzzle struct {
	nodes []size
	// pods are the gang's, of which minimum must be placed. A node's rack is its position modulo 2.
	pods    []size
	minimum int
	oneRack bool
}

func (p puzzle) solvable() bool {
	if !p.oneRack {
		return p.place(p.pods, p.minimum, 0, 1)
	}
	return p.place(p.pods, p.minimum, 0, 2) || p.place(p.pods, p.minimum, 1, 2)
}

func (p puzzle) place(pods []size, needed, firstNode, step int) bool {
	if needed == 0 || needed > len(pods) {
		return needed == 0
	}
	for i := firstNode; i < len(p.nodes); i += step {
		if before := p.nodes[i]; before.cpu >= pods[0].cpu && before.memory >= pods[0].memory {
			p.nodes[i] = size{before.cpu - pods[0].cpu, before.memory - pods[0].memory}
			solved := p.place(pods[1:], needed-1, firstNode, step)
			if p.nodes[i] = before; solved {
				return true
			}
		}
	}
	return p.place(pods[1:], needed, firstNode, step)
}

func TestRefusalIsAProof(t *testing.T) {
	var unsolvable, refused int
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		upTo := func(most int) int { return 1 + random.IntN(most) }
		var cluster fit.Cluster
		var now, empty puzzle
		for i := range upTo(4) {
			whole, used, name := size{2 + upTo(6), 2 + upTo(6)}, size{upTo(3) - 1, upTo(3) - 1}, fmt.Sprint("node-", i)
			cluster.AddNode(newNode(name, fmt.Sprint(i%2), "cpu", fmt.Sprint(whole.cpu), "memory", fmt.Sprint(whole.memory)))
			cluster.AddPod(podOn(name, "cpu", fmt.Sprint(used.cpu), "memory", fmt.Sprint(used.memory)))
			now.nodes, empty.nodes = append(now.nodes, size{whole.cpu - used.cpu, whole.memory - used.memory}), append(empty.nodes, whole)
		}
		gang := podgroup.Gang{OmitRoleMinimums: true}
		for i := range upTo(3) {
			each, replicas := size{upTo(4), upTo(4)}, upTo(3)
			gang.Roles = append(gang.Roles, testjob.Role(fmt.Sprint("role-", i), int32(replicas), "cpu", fmt.Sprint(each.cpu), "memory", fmt.Sprint(each.memory)))
			for range replicas {
				now.pods = append(now.pods, each)
			}
		}
		now.minimum, now.oneRack = max(len(now.pods)-random.IntN(3), 1), upTo(4) == 1
		if gang.MinMember = new(int32(now.minimum)); now.oneRack {
			gang.Topology = &podgroup.Topology{Level: "rack", Required: true}
		}
		empty.pods, empty.minimum, empty.oneRack = now.pods, now.minimum, now.oneRack

		request := requestFor(gang)
		request.Group.Spec.Adopted = true // any pods make up the minimum
		report := cluster.Check(request)
		switch {
		case report.Verdict != fit.MayFit && now.solvable(), report.Verdict == fit.Never && empty.solvable():
			t.Errorf("seed %d: %+v has a placement, against: %s", seed, now, report.Cause)
		case (report.Verdict == fit.MayFit) != (report.Cause == ""), len(report.Cause) > cause.MaxBytes:
			t.Errorf("seed %d: got %s with the cause %q", seed, report.Verdict, report.Cause)
		case report.Verdict != fit.MayFit:
			unsolvable, refused = unsolvable+1, refused+1
		case !now.solvable():
			unsolvable++
		}
	}
	if t.Logf("%d of %d gangs with no placement were refused", refused, unsolvable); refused < unsolvable*9/10 {
		t.Error("that is too few")
	}
}
