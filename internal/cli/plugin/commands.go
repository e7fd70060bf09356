package plugin

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/fit"
	"github.com/gangkit/gangkit/internal/cli/inspect"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/podgroup"
)

func (p *plugin) list() *cobra.Command {
	var all, watch bool
	command := &cobra.Command{
		Use: "list", Aliases: []string{"ls", "get"}, Args: cobra.NoArgs,
		Short: "List gangs, with their bound pods and the reason for each wait",
		Example: `  kubectl gang list
  kubectl gang list -A --watch`,
		RunE: p.running(func(ctx context.Context, _ []string) error {
			namespace, err := p.connect(ctx, all)
			if err != nil {
				return err
			}
			if watch {
				return p.watch(ctx, all)
			}
			gangs, err := p.inspector.List(ctx)
			if err != nil {
				return err
			}
			return show(p, gangs, func(printer *inspect.Printer, gangs []inspect.Gang) {
				switch {
				case len(gangs) > 0:
					printer.Gangs(gangs, all)
				case all:
					fmt.Fprintln(p.Err, "No gangs found.")
				default:
					fmt.Fprintf(p.Err, "No gangs found in %s namespace.\n", plan.Printable(namespace))
				}
			})
		}),
	}
	command.Flags().BoolVarP(&all, "all-namespaces", "A", false, "List the gangs of every namespace")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "Go on to print each gang that changes")
	return command
}

func (p *plugin) watch(ctx context.Context, withNamespace bool) error {
	printer := &inspect.Printer{Out: p.Out}
	return p.inspector.Watch(ctx, func(gangs []inspect.Gang) error {
		if p.warnOfUnread(); p.output == "" {
			printer.Gangs(gangs, withNamespace)
			return nil
		}
		for _, gang := range gangs {
			if err := plan.Encode(p.Out, p.output, gang); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *plugin) why() *cobra.Command {
	var kind, name string
	return &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Say why a gang waits, with what it needs against what is free",
		Long: `Say why a gang waits, with what it needs against what is free.

Name a pod group, a pod, or any object above them.`,
		Example: `  kubectl gang why pytorchjob/train
  kubectl gang why podgroup/train -n team-a
  kubectl gang why po train-worker-0 -o json`,
		Args: func(_ *cobra.Command, args []string) error {
			if kind, name, _ = strings.Cut(strings.Join(args, "/"), "/"); kind == "" || name == "" || strings.Contains(name, "/") {
				return errors.New("name one object as KIND/NAME, such as job/train")
			}
			return nil
		},
		RunE: p.running(func(ctx context.Context, _ []string) error {
			if _, err := p.connect(ctx, false); err != nil {
				return err
			}
			diagnoses, err := p.inspector.Why(ctx, kind, name)
			if err != nil {
				return err
			}
			return show(p, diagnoses, (*inspect.Printer).Diagnoses)
		}),
	}
}

// jobFiles adds the flags of a command that reads jobs.
func (p *plugin) jobFiles(command *cobra.Command, files *plan.Files, backend *string) *cobra.Command {
	files.Stdin, files.Stderr = p.In, p.Err
	command.Flags().StringArrayVarP(&files.Names, "filename", "f", nil, "A manifest file, or - for standard input")
	command.Flags().StringVar(backend, "backend", backends.Auto, "One of "+strings.Join(backends.Names(), ", ")+", or auto for the one that the cluster serves")
	shared := flag.NewFlagSet("", flag.ContinueOnError)
	p.options.AddTo(shared)
	command.Flags().AddGoFlagSet(shared)
	command.Args = func(command *cobra.Command, args []string) error {
		if len(files.Names) == 0 || len(args) > 0 {
			return fmt.Errorf("%s takes its jobs from -f FILE", command.Name())
		}
		return nil
	}
	return command
}

func (p *plugin) fit() *cobra.Command {
	var files plan.Files
	var backend string
	return p.jobFiles(&cobra.Command{
		Use:   "fit -f FILE",
		Short: "Say whether a job can fit, before it is submitted",
		Long: `Say whether a job can fit, before it is submitted.

It reads these kinds: ` + strings.Join(plan.Kinds(), ", ") + `.

The exit status is that of the worst answer:
  0  may fit; this is no promise
  3  does not fit now
  4  can never fit
It is 1 for an error, 2 for a wrong command line, and 5 if you may not read the nodes.`,
		Example: `  kubectl gang fit -f job.yaml
  helm template ./chart | kubectl gang fit -f - --backend volcano`,
		RunE: p.running(func(ctx context.Context, _ []string) (err error) {
			if files.Namespace, err = p.connect(ctx, false); err != nil {
				return err
			}
			if backend, err = p.inspector.Backend(ctx, backend); err != nil {
				return err
			}
			forecasts, ok, err := p.inspector.Fit(ctx, backend, &files)
			if err != nil {
				return err
			}
			for _, forecast := range forecasts {
				p.status = max(p.status, map[fit.Verdict]int{fit.NotNow: ExitNotNow, fit.Never: ExitNever}[forecast.Verdict])
			}
			if !ok || len(forecasts) == 0 { // each has had its line, and neither may pass for "may fit"
				p.status = ExitError
			}
			return show(p, forecasts, (*inspect.Printer).Forecasts)
		}),
	}, &files, &backend)
}

func (p *plugin) plan() *cobra.Command {
	var files plan.Files
	var backend string
	return p.jobFiles(&cobra.Command{
		Use:   "plan -f FILE",
		Short: "Print the pod groups that a job would get, and a decorated pod of each role",
		Long: `Print the pod groups that a job would get, and a decorated pod of each role.

With a backend's name it needs no cluster, and so cannot count the defaults of LimitRanges.`,
		Example: `  kubectl gang plan -f job.yaml
  kubectl gang plan -f job.yaml --backend kai -o json`,
		RunE: p.running(func(ctx context.Context, _ []string) (err error) {
			if files.Namespace, err = p.namespace(); err != nil {
				return err
			}
			gangs, err := p.planner(ctx, backend)
			if err == nil && !plan.Print(ctx, gangs, &files, p.output, p.Out) {
				p.status = ExitError
			}
			return err
		}),
	}, &files, &backend)
}

// planner asks the cluster only if the backend is not named.
func (p *plugin) planner(ctx context.Context, backend string) (*podgroup.Manager, error) {
	if !strings.EqualFold(backend, backends.Auto) {
		return backends.NewManager(ctx, nil, backend, p.options.Backends, p.options.Manager)
	}
	if _, err := p.connect(ctx, false); err != nil {
		return nil, fmt.Errorf("%w; with --backend NAME, plan needs no cluster", err)
	}
	backend, err := p.inspector.Backend(ctx, backend)
	if err != nil {
		return nil, err
	}
	return p.inspector.Manager(ctx, backend)
}
