// Package plugin is the command line of kubectl-gang.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/gangkit/gangkit/internal/cli/inspect"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/internal/options"
	"github.com/gangkit/gangkit/internal/version"
)

// Exit statuses.
const (
	ExitOK = iota
	ExitError
	ExitUsage
	ExitNotNow
	ExitNever
	ExitUnseen
)

// Streams are the process's.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// Colour is set if Out is a terminal that takes it.
	Colour bool
}

type plugin struct {
	Streams
	kubeconfig clientcmd.ClientConfig
	output     string
	options    options.Cluster
	inspector  *inspect.Inspector
	warned     int
	status     int
}

// Run runs one command, and returns the exit status.
func Run(ctx context.Context, args []string, streams Streams) int {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// An error before a command runs is one of its command line.
	p := &plugin{Streams: streams, status: ExitUsage}
	root := &cobra.Command{
		Use:         "kubectl-gang",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl gang"},
		Version:     version.String(),
		Short:       "Show gangs, why they wait, and whether a job would fit",
		Long: `Show gangs, why they wait, and whether a job would fit.

It reads the pod groups of Volcano, scheduler-plugins, KAI and Kubernetes itself,
whoever wrote them. It changes nothing.`,
		SilenceErrors: true, SilenceUsage: true, DisableSuggestions: true,
	}
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	flags := clientcmd.RecommendedConfigOverrideFlags("")
	flags.ClusterOverrideFlags.APIServer.ShortName = "s"
	root.PersistentFlags().StringVar(&rules.ExplicitPath, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file")
	root.PersistentFlags().StringVarP(&p.output, "output", "o", "", "Output format: json or yaml")
	clientcmd.BindOverrideFlags(overrides, root.PersistentFlags(), flags)
	p.kubeconfig = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)

	root.AddCommand(p.list(), p.why(), p.fit(), p.plan())
	root.InitDefaultVersionFlag()             // or it would take the next word for its value
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean the process's
	root.SetOut(p.Out)
	root.SetErr(p.Err)
	help := root.HelpFunc()
	root.SetHelpFunc(func(command *cobra.Command, args []string) { p.status = ExitOK; help(command, args) })
	err := root.ExecuteContext(ctx)
	p.warnOfUnread()
	switch {
	case err != nil:
		fmt.Fprintln(p.Err, "error:", plan.Printable(strings.TrimSpace(err.Error())))
		return max(p.status, ExitError)
	case p.status == ExitUsage: // one of cobra's own commands
		return ExitOK
	case p.status == ExitOK && p.inspector != nil && p.inspector.IsBlind:
		return ExitUnseen
	default:
		return p.status
	}
}

// running checks what all commands share, and marks the end of the command line's errors.
func (p *plugin) running(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if p.output != "" && p.output != "json" && p.output != "yaml" {
			return fmt.Errorf("--output must be json or yaml, not %q", p.output)
		}
		p.status = ExitOK
		return run(command.Context(), args)
	}
}

func (p *plugin) namespace() (string, error) {
	namespace, _, err := p.kubeconfig.Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "default", nil
	}
	return namespace, err
}

func (p *plugin) connect(ctx context.Context, allNamespaces bool) (namespace string, err error) {
	config, err := p.kubeconfig.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return "", errors.New("no cluster is configured: set KUBECONFIG, or pass --kubeconfig")
	} else if err != nil {
		return "", err
	}
	// The reads are few and one after another. A server's warnings are about the scheduler's API, not the gang.
	config.QPS, config.WarningHandler, config.UserAgent = -1, rest.NoWarnings{}, "kubectl-gang"
	if !allNamespaces {
		if namespace, err = p.namespace(); err != nil {
			return "", err
		}
	}
	if p.inspector, err = inspect.New(ctx, config, namespace); err != nil {
		return "", err
	}
	p.inspector.Options = p.options
	return namespace, nil
}

func (p *plugin) warnOfUnread() {
	if p.inspector == nil {
		return
	}
	for _, what := range p.inspector.Unread[p.warned:] {
		fmt.Fprintf(p.Err, "warning: could not read %s: forbidden\n", plan.Printable(what))
	}
	p.warned = len(p.inspector.Unread)
}

// show prints items for people, or as a document that also says what could not be read.
func show[Item any](p *plugin, items []Item, forPeople func(*inspect.Printer, []Item)) error {
	if p.output == "" {
		forPeople(&inspect.Printer{Out: p.Out, Colour: p.Colour}, items)
		return nil
	}
	return plan.Encode(p.Out, p.output, struct {
		Items  []Item   `json:"items"`
		Unread []string `json:"unread,omitempty"`
	}{items, p.inspector.Unread})
}
