package main

import (
	"context"

	"github.com/open-policy-agent/cert-controller/pkg/rotator"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

// addWebhookServer makes and renews the certificates, and returns a server that every replica runs.
func addWebhookServer(mgr ctrl.Manager, s settings) (webhook.Server, error) {
	certified := make(chan struct{})
	err := rotator.AddRotator(mgr, &rotator.CertRotator{
		SecretKey:      types.NamespacedName{Namespace: s.namespace, Name: s.name},
		CertDir:        s.webhook.CertDir,
		CAName:         s.name,
		CAOrganization: "gangkit",
		DNSName:        s.name + "." + s.namespace + ".svc",
		Webhooks:       []rotator.WebhookInfo{{Name: s.name, Type: rotator.Mutating}},
		FieldOwner:     "gangkit-controller",
		IsReady:        certified,
	})
	if err != nil {
		return nil, err
	}
	server := webhook.NewServer(s.webhook)
	return server, mgr.Add(certifiedServer{server, certified})
}

// A certifiedServer starts once its certificate is there. The manager would start a webhook.Server
// first of all, before the certificate is made and before the caches that its handlers read.
type certifiedServer struct {
	server    webhook.Server
	certified <-chan struct{}
}

func (certifiedServer) NeedLeaderElection() bool { return false }

func (s certifiedServer) Start(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-s.certified:
		return s.server.Start(ctx)
	}
}
