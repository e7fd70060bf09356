// Command cluster runs a local cluster with one node until it is interrupted, for
// trying kubectl, an operator or make e2e-cluster.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/native"
)

func main() {
	backend := flag.String("backend", "scheduler-plugins", "whose scheduler runs beside the default one")
	kubeconfig := flag.String("kubeconfig-out", "", "a new file for the kubeconfig, written once the cluster is ready")
	withController := flag.Bool("controller", false, "also run the workloads' own controllers, and install gangkit's")
	buildOnly := flag.Bool("build-only", false, "only build what the API-server tier needs")
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if *buildOnly {
		err = localcluster.Build(ctx)
	} else {
		err = run(ctx, *backend, *kubeconfig, *withController)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "cluster:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, backend, kubeconfig string, withController bool) (err error) {
	if missing := localcluster.MissingScheduler(backend); missing != "" {
		return fmt.Errorf("cannot run the %s scheduler: %s", backend, missing)
	}
	options := localcluster.Options{
		Backends: []string{backend}, Schedulers: slices.Compact([]string{backend, native.Name}),
		GarbageCollector: true, Kubelet: true, JobCRDs: true,
	}
	if withController {
		options.Workloads = []string{"Job", "JobSet", "LeaderWorkerSet", "StatefulSet"}
	}
	local, err := localcluster.Start(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, local.Stop()) }()
	if err := local.AddNode(ctx, "node", nil, nil); err != nil {
		return err
	}
	if withController {
		if _, err := local.InstallController(ctx, backend, ""); err != nil {
			return err
		}
	}
	if kubeconfig != "" {
		// A link cannot overwrite someone's kubeconfig.
		if err := os.Symlink(local.Kubeconfig, kubeconfig); err != nil {
			return err
		}
	}
	fmt.Printf("Ready, until Ctrl-C:\n  export KUBECONFIG=%s\n", local.Kubeconfig)
	<-ctx.Done()
	return nil
}
