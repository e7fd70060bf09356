// Command workloads gang-schedules every Job, JobSet, LeaderWorkerSet and StatefulSet that
// has the label gangkit.github.io/gang: "true". Package controller does the work.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strings"

	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/examples/workloads/controller"
	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	var server webhook.Options
	backend := flag.String("backend", backends.Auto, "one of "+strings.Join(backends.Names(), ", ")+", auto or off")
	flag.StringVar(&server.Host, "webhook-host", "", "the address that the webhooks listen on; empty for all")
	flag.IntVar(&server.Port, "webhook-port", 9443, "the webhooks' port")
	flag.StringVar(&server.CertDir, "webhook-cert-dir", "/certs", "the directory of tls.crt and tls.key")
	klog.InitFlags(nil)
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), *backend, server); err != nil {
		fmt.Fprintln(os.Stderr, "workloads:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, backend string, server webhook.Options) error {
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{Metrics: metricsserver.Options{BindAddress: "0"}, WebhookServer: webhook.NewServer(server)})
	if err != nil {
		return err
	}
	gangs, err := backends.NewManager(ctx, mgr, backend, backends.Options{}, podgroup.Options{})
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
