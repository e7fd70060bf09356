// Command minimal is the smallest operator that embeds gangkit. gang.go is the code in
// the README; the other files are what any operator has. examples/operator is a fuller one.
// It serves the CRD in crd.yaml, and takes the flags -backend and -namespace.
package main

import (
	"context"
	"flag"
	"log"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	backend := flag.String("backend", "volcano", "one of "+strings.Join(backends.Names(), ", ")+", auto or off")
	namespace := flag.String("namespace", "", "the only namespace to serve; by default, all")
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(ctrl.SetupSignalHandler(), *backend, *namespace); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, backend, namespace string) error {
	mgr, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{
		Metrics: metricsserver.Options{BindAddress: "0"},
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	})
	if err != nil {
		return err
	}
	version := schema.GroupVersion{Group: "minimal.example.com", Version: "v1"}
	mgr.GetScheme().AddKnownTypes(version, &Job{}, &JobList{})
	metav1.AddToGroupVersion(mgr.GetScheme(), version)
	if err := (&Reconciler{Client: mgr.GetClient()}).Setup(ctx, mgr, backend); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// A Reconciler runs Jobs.
type Reconciler struct {
	client.Client
	gangs *podgroup.Manager
}
