// Package localcluster runs a Kubernetes control plane and gang schedulers as local
// processes on loopback. It builds them from the modules under e2e/tools on first use.
// Nodes are API objects, and package kubelet can stand in for their kubelets.
package localcluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/gangkit/gangkit/volcano"
)

// Options say what a cluster has.
type Options struct {
	// Backends are those whose CRDs are installed.
	Backends []string
	// Schedulers are the backends whose schedulers run; see [MissingScheduler]. Volcano's
	// comes with its webhook and controller managers, unless [MissingVolcanoManagers].
	Schedulers []string
	// Preemption turns on Volcano's, which is off by default.
	Preemption bool
	// HierarchicalQueues gives Volcano the capacity plugin in place of the default, proportion.
	HierarchicalQueues bool
	// GarbageCollector runs kube-controller-manager.
	GarbageCollector bool
	// Workloads are the kinds whose controllers run: Job, JobSet, LeaderWorkerSet or StatefulSet. With
	// any, the garbage collector and Kubernetes' own controllers of Jobs, StatefulSets and Deployments run.
	Workloads []string
	// LeaderWorkerSetProvider, if set, turns on that kind's own gang scheduling.
	LeaderWorkerSetProvider string
	// StockRateLimits leaves the clients of Kubernetes' controllers and schedulers as slow as they are by default.
	StockRateLimits bool
	// Kubelet makes bound pods start, end and terminate; see package kubelet.
	Kubelet bool
	// JobCRDs installs the example operator's CRDs.
	JobCRDs bool
	// WithoutTopologyGate leaves Kubernetes' topology-aware gang scheduling off, as it
	// is by default.
	WithoutTopologyGate bool
	// Log gets progress. It defaults to standard error.
	Log io.Writer
}

// A Cluster is a running control plane. Two goroutines must not start or stop the same program.
type Cluster struct {
	// Config and Client are an administrator's, with no rate limit.
	Config *rest.Config
	Client client.Client
	// Kubeconfig is the path of a file with Config.
	Kubeconfig string

	options    Options
	builder    builder
	supervisor *supervisor
	env        *envtest.Environment
	// addingUser guards env's certificate authority, which counts serial numbers with no lock.
	addingUser sync.Mutex
	// installing bounds the installs at once. Many would starve the running controllers until they lose their leases.
	installing chan struct{}
	// ports has those that freePort has tried.
	ports sync.Map
	// stopKubelet is nil without Options.Kubelet.
	stopKubelet        func()
	hasVolcanoManagers bool
	// kubeletRound is held while the stand-in serves the nodes, and guards deadNodes.
	kubeletRound sync.Mutex
	deadNodes    []string
}

// Start returns a cluster that is ready for use. Its processes end with Stop, or with
// this process.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if options.Log == nil {
		options.Log = os.Stderr
	}
	c := &Cluster{options: options, installing: make(chan struct{}, 4)}
	var err error
	if c.builder, err = newBuilder(ctx, options.Log); err != nil {
		return nil, err
	}
	if c.supervisor, err = newSupervisor(); err != nil {
		return nil, err
	}
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	if err := c.startControlPlane(ctx); err != nil {
		return err
	}
	if c.options.Kubelet {
		if err := c.startKubelet(ctx); err != nil {
			return err
		}
	}
	for _, backend := range c.options.Schedulers {
		if _, err := c.StartScheduler(ctx, backend); err != nil {
			return fmt.Errorf("start the %s scheduler: %w", backend, err)
		}
	}
	if slices.Contains(c.options.Schedulers, volcano.Name) && MissingVolcanoManagers() == "" {
		if err := c.startVolcanoManagers(ctx); err != nil {
			return err
		}
	}
	controllers := "garbage-collector-controller,namespace-controller,resourcequota-controller,podgroup-protection-controller"
	for _, kind := range c.options.Workloads { // ahead of the garbage collector, which is slow to notice a new kind
		if controller, found := workloadControllers[kind]; found {
			if err := c.startWorkloadController(ctx, controller); err != nil {
				return fmt.Errorf("start the %s controller: %w", kind, err)
			}
		}
	}
	if len(c.options.Workloads) > 0 {
		controllers += ",job-controller,statefulset-controller,deployment-controller,replicaset-controller"
	} else if !c.options.GarbageCollector {
		return nil
	}
	qps, burst := c.rateLimit(20, 30)
	_, err := c.runBuilt(ctx, controllerManager, "--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--feature-gates="+c.featureGates(), fmt.Sprint("--kube-api-qps=", qps), fmt.Sprint("--kube-api-burst=", burst),
		"--controllers="+controllers)
	return err
}

// rateLimit takes a program's default.
func (c *Cluster) rateLimit(stockQPS, stockBurst int) (qps, burst int) {
	if c.options.StockRateLimits {
		return stockQPS, stockBurst
	}
	return 200, 400
}

func (c *Cluster) featureGates() string {
	return fmt.Sprintf("GenericWorkload=true,TopologyAwareWorkloadScheduling=%t", !c.options.WithoutTopologyGate)
}

func (c *Cluster) startControlPlane(ctx context.Context) (err error) {
	dir := c.supervisor.dir
	server := &envtest.APIServer{CertDir: dir}
	database := &envtest.Etcd{DataDir: filepath.Join(dir, "etcd")}
	if server.Path, server.Err, err = c.prepare(ctx, apiServer); err != nil {
		return err
	}
	if database.Path, database.Err, err = c.prepare(ctx, etcd); err != nil {
		return err
	}
	server.Configure().
		Set("feature-gates", c.featureGates()).
		Set("runtime-config", "scheduling.k8s.io/v1beta1=true").
		// Nothing here creates service accounts or untaints a node.
		Set("disable-admission-plugins", "ServiceAccount", "TaintNodesByCondition").
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")

	env := &envtest.Environment{
		ControlPlane:             envtest.ControlPlane{APIServer: server, Etcd: database},
		UseExistingCluster:       new(false),
		ErrorIfCRDPathMissing:    true,
		ControlPlaneStartTimeout: 2 * time.Minute,
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
	}
	for _, backend := range c.options.Backends {
		paths, err := c.builder.crdsOf(ctx, backend)
		if err != nil {
			return err
		}
		env.CRDDirectoryPaths = append(env.CRDDirectoryPaths, paths...)
	}
	if c.options.JobCRDs {
		env.CRDDirectoryPaths = append(env.CRDDirectoryPaths, filepath.Join(c.builder.root, "examples", "operator", "config", "crds.yaml"))
	}
	c.Config, err = env.Start()
	// Start makes certificates for webhooks, although it has been given none.
	if err = errors.Join(err, env.WebhookInstallOptions.Cleanup()); err != nil {
		return fmt.Errorf("%w\nthe API server's log ends:\n%s", err, c.supervisor.logTail(apiServer.name))
	}
	c.env = env
	c.Config.QPS = -1
	c.Kubeconfig = filepath.Join(dir, "kubeconfig")
	if err := os.WriteFile(c.Kubeconfig, env.KubeConfig, 0o600); err != nil {
		return err
	}
	c.Client, err = client.New(c.Config, client.Options{})
	return errors.Join(err, ctx.Err())
}

// prepare builds a program that envtest will start, and returns its launcher and log.
func (c *Cluster) prepare(ctx context.Context, p program) (string, io.Writer, error) {
	path, err := c.builder.build(ctx, p)
	if err != nil {
		return "", nil, err
	}
	launcher, err := c.supervisor.launcher(p.name, path)
	if err != nil {
		return "", nil, err
	}
	log, err := c.supervisor.logFile(p.name)
	return launcher, log, err
}

func (c *Cluster) runBuilt(ctx context.Context, p program, args ...string) (*Process, error) {
	path, err := c.builder.build(ctx, p)
	if err != nil {
		return nil, err
	}
	return c.Run(p.name, path, args...)
}

// AddUser returns the configuration of a new user who has no rights.
func (c *Cluster) AddUser(name string) (*rest.Config, error) {
	c.addingUser.Lock()
	defer c.addingUser.Unlock()
	user, err := c.env.AddUser(envtest.User{Name: name}, &rest.Config{QPS: -1})
	if err != nil {
		return nil, err
	}
	return user.Config(), nil
}

// kubeconfigOf returns the path of a new kubeconfig for a service account.
func (c *Cluster) kubeconfigOf(ctx context.Context, namespace, name string) (string, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	token := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(365 * 24 * 60 * 60))}}
	if err := c.Client.SubResource("token").Create(ctx, account, token); err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return "", err
	}
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	path := filepath.Join(c.supervisor.dir, "kubeconfig-"+rand.String(8))
	return path, clientcmd.WriteToFile(*config, path)
}

// CrashAPIServer kills the API server, and starts it again on the same address.
func (c *Cluster) CrashAPIServer(downtime time.Duration) error {
	if err := c.supervisor.kill(apiServer.name); err != nil {
		return err
	}
	time.Sleep(downtime)
	return c.env.ControlPlane.APIServer.Start()
}

// Err reports every scheduler or controller that has ended by itself.
func (c *Cluster) Err() error {
	var errs []error
	for _, process := range c.supervisor.started() {
		errs = append(errs, process.Err())
	}
	return errors.Join(errs...)
}

// Stop kills the cluster's processes and removes its files. None of it is worth a
// graceful shutdown.
func (c *Cluster) Stop() error {
	if c.stopKubelet != nil {
		c.stopKubelet()
	}
	return c.supervisor.stop()
}
