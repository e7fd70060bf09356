package inspect

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/cause"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/podgroup"
)

// A Printer writes for people. Text from the cluster is quoted if it holds a control character.
type Printer struct {
	Out    io.Writer
	Colour bool

	// widths keep the rows of a watch under its heading.
	widths []int
}

func (g Gang) cells() [7]string {
	bound := "?"
	if g.Bound != nil {
		bound = strconv.Itoa(*g.Bound)
	}
	return [...]string{g.Name, cmp.Or(g.Owner, "<none>"), g.Backend, cmp.Or(g.Queue, "<none>"), bound, strconv.Itoa(int(g.MinMember)), string(g.Reason)}
}

// Gangs prints a row for each, and the first time a heading.
func (p *Printer) Gangs(gangs []Gang, withNamespace bool) {
	var rows [][]string
	if p.widths == nil {
		rows = append(rows, strings.Fields("NAMESPACE NAME OWNER BACKEND QUEUE BOUND MIN REASON AGE"))
		p.widths = make([]int, len(rows[0]))
	}
	for _, gang := range gangs {
		cells := gang.cells()
		rows = append(rows, append(append([]string{gang.Namespace}, cells[:]...), duration.HumanDuration(time.Since(gang.Created.Time))))
	}
	for _, row := range rows {
		for i := range row {
			row[i] = plan.Printable(row[i])
			p.widths[i] = max(p.widths[i], len([]rune(row[i])))
		}
	}
	for _, row := range rows {
		var line strings.Builder
		for i, cell := range row {
			if i > 0 || withNamespace {
				fmt.Fprintf(&line, "%-*s   ", p.widths[i], cell)
			}
		}
		fmt.Fprintln(p.Out, strings.TrimRight(line.String(), " "))
	}
}

// Diagnoses prints each, the cause first.
func (p *Printer) Diagnoses(all []Diagnosis) {
	for i, d := range all {
		if i > 0 {
			fmt.Fprintln(p.Out, "\n---")
		}
		colour := yellow
		if d.Reason == podgroup.ReasonScheduled {
			colour = green
		} else if d.Fit != nil && d.Fit.Verdict == fit.Never {
			colour = red
		}
		fmt.Fprintf(p.Out, "%s\n\n", p.paint(colour, plan.Printable(d.Cause)))
		facts := [][]string{{"Next:", d.Advice}, {"Reason:", string(d.Reason)}}
		if d.Fit != nil {
			facts = append(facts, []string{"Verdict:", verdicts[d.Fit.Verdict].words})
		}
		if cells := d.cells(); d.Name != "" {
			groups := d.Name
			if len(d.Alike) > 0 {
				groups += fmt.Sprintf(" and %d more like it, each checked alone", len(d.Alike))
			}
			facts = append(facts, []string{"Pod group:", groups + " (" + d.Backend + ")"}, []string{"Pods:", cells[4] + " bound, " + cells[5] + " needed"})
		}
		p.table("", append(facts, []string{"Owner:", d.Owner}, []string{"Queue:", d.Queue}))
		if d.Fit != nil {
			p.holders(d.Holders)
			p.numbers(d.Fit)
		}
		if d.SchedulerMessage != "" {
			fmt.Fprintln(p.Out, "\nThe scheduler's own message:")
			for line := range strings.Lines(strings.TrimSpace(d.SchedulerMessage)) {
				fmt.Fprintln(p.Out, "  "+plan.Printable(strings.TrimSpace(line)))
			}
		}
	}
}

// Forecasts prints each, the verdict first.
func (p *Printer) Forecasts(all []Forecast) {
	for i, f := range all {
		if i > 0 {
			fmt.Fprintln(p.Out, "\n---")
		}
		verdict, groups := verdicts[f.Verdict], f.Groups[0]
		fmt.Fprintln(p.Out, strings.TrimSpace(fmt.Sprintf("%s %s. %s", plan.Printable(f.Job), p.paint(verdict.colour, verdict.words), plan.Printable(f.Cause)))+"\n")
		if len(f.Groups) > 1 {
			groups += fmt.Sprintf(" and %d more like it, each checked alone", len(f.Groups)-1)
		}
		p.table("", [][]string{{"Next:", f.Advice}, {"Pod group:", groups + " (" + f.Backend + ")"}})
		p.numbers(f.Report)
	}
}

func (p *Printer) holders(all []Holder) {
	var rows [][]string
	for _, h := range all {
		stalled := "no"
		if h.StalledSince != nil {
			stalled = "for " + duration.HumanDuration(time.Since(h.StalledSince.Time))
		}
		rows = append(rows, []string{h.Owner, h.Namespace, string(h.Resource), h.InUse.String(), h.Reserved.String(), stalled})
	}
	p.table("ROOM HELD BY\tNAMESPACE\tRESOURCE\tIN USE\tRESERVED\tSTALLED", rows)
}

func (p *Printer) numbers(report *fit.Report) {
	needs, ruledOut, limits := [][]string{}, [][]string{}, [][]string{}
	for _, role := range report.Roles {
		for i, r := range role.Resources {
			row := []string{role.Name, fmt.Sprint(role.Needed), fmt.Sprint(role.Fit), string(r.Name), r.PerPod.String(), r.Needed.String(), r.Free.String(), r.LargestFree.String()}
			if i > 0 {
				clear(row[:3])
			}
			needs = append(needs, row)
		}
		for _, nodes := range role.RuledOut {
			examples := strings.Join(nodes.Examples, ", ")
			if nodes.Nodes > len(nodes.Examples) {
				examples += ", ..."
			}
			ruledOut = append(ruledOut, []string{role.Name, cause.RuledOut(nodes.Nodes, nodes.Reason), examples})
		}
	}
	for _, l := range report.Limits {
		limits = append(limits, []string{l.Kind + "/" + l.Name, string(l.Resource), l.Needed.String(), l.Used.String(), l.Hard.String()})
	}
	p.table("ROLE\tPODS NEEDED\tPODS THAT FIT\tRESOURCE\tPER POD\tNEEDED\tFREE\tMOST ON ONE NODE", needs)
	p.table("ROLE\tRULED OUT\tNODES", ruledOut)
	p.table("LIMIT\tRESOURCE\tNEEDED\tUSED\tHARD", limits)
	fmt.Fprintf(p.Out, "\nNot considered: %s.\n", plan.Printable(strings.Join(report.NotConsidered, "; ")))
}

// table leaves out rows whose last cell is empty.
func (p *Printer) table(heading string, rows [][]string) {
	aligned := tabwriter.NewWriter(p.Out, 0, 0, 3, ' ', 0)
	if heading != "" && len(rows) > 0 {
		fmt.Fprintln(aligned, "\n"+heading)
	}
	for _, row := range rows {
		for i := range row {
			row[i] = plan.Printable(row[i])
		}
		if row[len(row)-1] != "" {
			fmt.Fprintln(aligned, strings.Join(row, "\t"))
		}
	}
	_ = aligned.Flush() // a closed pipe ends the process
}

type colour string

const red, green, yellow colour = "31", "32", "33"

var verdicts = map[fit.Verdict]struct {
	words  string
	colour colour
}{fit.Never: {"can never fit", red}, fit.NotNow: {"does not fit now", yellow}, fit.MayFit: {"may fit", green}}

func (p *Printer) paint(c colour, text string) string {
	if !p.Colour {
		return text
	}
	return "\x1b[1;" + string(c) + "m" + text + "\x1b[0m"
}
