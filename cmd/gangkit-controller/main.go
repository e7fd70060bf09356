// Command gangkit-controller gang-schedules the workloads that have the label
// gangkit.github.io/gang: "true". The chart in charts/gangkit installs it.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/controller"
	"github.com/gangkit/gangkit/internal/version"
)

func main() {
	s := parseFlags()
	if s.tellsVersion {
		fmt.Println("gangkit-controller version", version.String())
		return
	}
	ctrl.SetLogger(klog.Background())
	klog.InfoS("Starting", "version", version.String(), "backend", s.backend)
	if err := run(ctrl.SetupSignalHandler(), s); err != nil {
		fmt.Fprintln(os.Stderr, "gangkit-controller:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) error {
	if err := s.validate(); err != nil {
		return err
	}
	restConfig, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Cache:                  controller.CacheOptions(s.namespaces),
		Metrics:                metricsserver.Options{BindAddress: s.metricsAddress},
		HealthProbeBindAddress: s.probeAddress,
		// That of controller-runtime v0.24 can deadlock as it shuts down, and new pods would stay gated meanwhile.
		Controller: config.Controller{UsePriorityQueue: new(false)},

		LeaderElection:                !s.uninstall,
		LeaderElectionNamespace:       s.namespace,
		LeaderElectionID:              s.name,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	backend, err := backends.New(ctx, mgr, s.backend, s.Backends)
	if err != nil {
		return err
	}
	s.Manager.Lookups = mgr.GetCache()
	s.Manager.Metrics = metrics.Registry
	c, err := controller.New(ctx, mgr, backend, s.Manager, s.namespaces)
	if err != nil {
		return err
	}
	if s.uninstall {
		return runOnce(ctx, mgr, c.Uninstall)
	}

	server, err := addWebhookServer(mgr, s)
	if err != nil {
		return err
	}
	err = errors.Join(c.Setup(ctx, mgr, server), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("webhooks", server.StartedChecker()))
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// runOnce runs the manager's caches for as long as the work takes.
func runOnce(ctx context.Context, mgr ctrl.Manager, work func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	stopped := make(chan error, 1)
	go func() {
		defer stop()
		stopped <- mgr.Start(ctx)
	}()
	select {
	case err := <-stopped:
		return errors.Join(err, ctx.Err())
	case <-mgr.Elected():
	}
	err := work(ctx)
	stop()
	return errors.Join(err, <-stopped)
}
