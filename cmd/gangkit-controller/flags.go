package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"

	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/options"
)

type settings struct {
	backend string
	options.Cluster
	// namespaces is empty for all.
	namespaces []string

	// name is that of the controller's Service, Secret, Lease and webhook configuration.
	namespace, name              string
	webhook                      webhook.Options
	metricsAddress, probeAddress string
	uninstall, tellsVersion      bool
}

func parseFlags() (s settings) {
	flag.StringVar(&s.backend, "backend", "", "one of "+strings.Join(backends.Names(), ", "))
	s.AddTo(flag.CommandLine)
	flag.Func("watch-namespace", "a namespace to serve, in place of all; can be repeated", func(name string) error {
		s.namespaces = append(s.namespaces, name)
		return nil
	})

	flag.StringVar(&s.namespace, "namespace", "gangkit-system", "the controller's own namespace")
	flag.StringVar(&s.name, "name", "gangkit", "the name of the controller's Service, Secret, Lease and webhook configuration")
	flag.StringVar(&s.webhook.Host, "webhook-host", "", "the address that the webhooks listen on; empty for all")
	flag.IntVar(&s.webhook.Port, "webhook-port", 9443, "the webhooks' port")
	flag.StringVar(&s.webhook.CertDir, "certificate-dir", "/certificates", "where the Secret is mounted")
	flag.StringVar(&s.metricsAddress, "metrics-address", "0", "where to serve metrics; 0 for nowhere")
	flag.StringVar(&s.probeAddress, "probe-address", "0", "where to serve /healthz and /readyz; 0 for nowhere")
	flag.BoolVar(&s.uninstall, "uninstall", false, "relax every group, remove every gate, and exit")
	flag.BoolVar(&s.tellsVersion, "version", false, "print the version, and exit")
	klog.InitFlags(nil)
	flag.Parse()
	return s
}

func (s settings) validate() error {
	if flag.NArg() > 0 {
		return errors.New("there are only flags, and no arguments")
	}
	if !slices.Contains(backends.Names(), s.backend) {
		return fmt.Errorf("--backend: got %q, want one of %s", s.backend, strings.Join(backends.Names(), ", "))
	}
	return nil
}
