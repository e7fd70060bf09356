// Command operator runs the pods of Kubeflow's training jobs as gangs. It is the
// tutorial for embedding gangkit, not a training framework: read package controller.
//
// It sets up no environment, services or host files. Do not run it beside Kubeflow's operators. The directory config has its role,
// its Deployment, and stand-ins for Kubeflow's CRDs.
//
// It honours runPolicy.schedulingPolicy, suspend and managedBy, launcherCreationPolicy, and elasticPolicy.minReplicas as the workers'
// minimum. A job succeeds when its leading role has, and fails when a pod fails that is not restarted in place.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/examples/operator/controller"
	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	backendName := flag.String("backend", backends.Auto, "one of "+strings.Join(backends.Names(), ", ")+", auto or off")
	metricsAddress := flag.String("metrics-bind-address", "0", "where to serve metrics, or 0 for nowhere")
	klog.InitFlags(nil)
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), *backendName, *metricsAddress); err != nil {
		fmt.Fprintln(os.Stderr, "operator:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, backendName, metricsAddress string) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	options := ctrl.Options{Metrics: metricsserver.Options{BindAddress: metricsAddress}}
	options.Controller.UsePriorityQueue = new(false) // that of controller-runtime v0.24 can deadlock as it shuts down
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	gangs, err := backends.NewManager(ctx, mgr, backendName, backends.Options{}, podgroup.Options{Lookups: mgr.GetCache(), Metrics: metrics.Registry})
	if err != nil {
		return err
	}
	if err := gangs.Check(ctx, podgroup.CheckRequest{}); err != nil {
		return err
	}
	if err := controller.Setup(ctx, mgr, gangs); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
