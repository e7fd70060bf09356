// Command plan prints what gangkit would create for Kubeflow jobs, Jobs, JobSets, LeaderWorkerSets
// and StatefulSets, with no cluster: each group, then one decorated Pod for each of its roles.
//
//	go run ./examples/plan -backend NAME [-o yaml|json] FILE...
//
// A FILE of - is standard input. It reads YAML and JSON, several documents and Lists, and skips what is not
// a job. A workload needs no label. Its JSON is one v1 List. A job without a UID gives objects without an owner
// reference, and in a LeaderWorkerSet's names the word "revision" stands for the revision's hash.
//
// Warnings go to standard error: of dropped settings, unknown fields and repeated keys, and of a suspended job,
// for which nothing is printed. The exit status is 1 if a job or file is bad, after the good jobs are printed, and
// 2 for a wrong command line.
//
// A file is limited to 16 MiB, to 16 MiB more through YAML aliases, and to 100 levels of nesting. A quantity is
// limited to 64 characters and an exponent of two digits.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	os.Exit(run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	flags := flag.NewFlagSet("plan", flag.ContinueOnError)
	flags.SetOutput(stderr)
	backendName := flags.String("backend", "", "one of "+strings.Join(backends.Names(), ", "))
	format := flags.String("o", "yaml", "yaml or json")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil {
		return 2
	}
	if *backendName == "" || flags.NArg() == 0 || (*format != "yaml" && *format != "json") {
		fmt.Fprintln(stderr, "usage: plan -backend NAME [-o yaml|json] FILE...")
		flags.PrintDefaults()
		return 2
	}
	gangs, err := backends.NewManager(ctx, nil, *backendName, backends.Options{}, podgroup.Options{})
	if err != nil {
		fmt.Fprintln(stderr, "plan:", err)
		return 2
	}
	if !plan.Print(ctx, gangs, &plan.Files{Names: flags.Args(), Stdin: stdin, Stderr: stderr}, *format, stdout) {
		return 1
	}
	return 0
}
