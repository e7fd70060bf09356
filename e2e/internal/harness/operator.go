package harness

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/examples/operator/controller"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/kai"
	"github.com/gangkit/gangkit/podgroup"
)

// KAITopology is the Topology object that the KAI backend is given.
const KAITopology = "datacenter"

// T is the part of testing.TB that property tests have too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Cleanup(func())
}

// Must ends the test on an error.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Patience is how long a test waits for something that must happen.
const Patience = 90 * time.Second

// Eventually ends the test unless check comes to return nil.
func Eventually(t T, check func() error) {
	t.Helper()
	var last error
	err := wait.PollUntilContextTimeout(context.Background(), 50*time.Millisecond, Patience, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	if err != nil {
		t.Fatalf("gave up waiting: %v", last)
	}
}

// Unless returns an error unless a condition holds.
func Unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// Run runs something that has a Start method until stop is called or the test ends.
func Run(t T, start func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- start(ctx) }()
	var once sync.Once // sync.OnceFunc would turn a test's failure into a panic
	stop = func() {
		once.Do(func() {
			cancel()
			Must(t, <-stopped)
		})
	}
	t.Cleanup(stop)
	return stop
}

// Connect returns a client and running cache, as an operator without a manager has.
// With namespaces, the cache is limited to those.
func Connect(t T, restConfig *rest.Config, namespaces ...string) (_ cluster.Cluster, stop func()) {
	t.Helper()
	connection, err := cluster.New(restConfig, func(options *cluster.Options) {
		for _, namespace := range namespaces {
			if options.Cache.DefaultNamespaces == nil {
				options.Cache.DefaultNamespaces = map[string]cache.Config{}
			}
			options.Cache.DefaultNamespaces[namespace] = cache.Config{}
		}
	})
	Must(t, err)
	stop = Run(t, connection.Start)
	connection.GetCache().WaitForCacheSync(context.Background())
	return connection, stop
}

// Backend returns the named backend, with every feature that options can turn on.
func Backend(t T, connection podgroup.Cluster, name string) podgroup.Backend {
	t.Helper()
	backend, err := backends.New(context.Background(), connection, name, backends.Options{KAI: kai.Options{Topology: KAITopology}})
	Must(t, err)
	return backend
}

// Manager returns a Manager on a backend.
func Manager(t T, backend podgroup.Backend, options podgroup.Options) *podgroup.Manager {
	t.Helper()
	gangs, err := podgroup.NewManager(backend, options)
	Must(t, err)
	return gangs
}

// ControllerManager returns a controller-runtime manager that is not started.
func ControllerManager(t T, restConfig *rest.Config, namespace string, adjustments ...func(*ctrl.Options)) ctrl.Manager {
	t.Helper()
	options := ctrl.Options{
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}},
	}
	for _, adjust := range adjustments {
		adjust(&options)
	}
	mgr, err := ctrl.NewManager(restConfig, options)
	Must(t, err)
	return mgr
}

// RunExampleOperator runs the example operator on one namespace, or on all for "", until the test ends.
func RunExampleOperator(t T, restConfig *rest.Config, backend, namespace string) {
	t.Helper()
	// With several workers, the priority queue of controller-runtime v0.24 can deadlock as it shuts down.
	mgr := ControllerManager(t, restConfig, namespace, func(options *ctrl.Options) { options.Controller.UsePriorityQueue = new(false) })
	Must(t, controller.Setup(context.Background(), mgr, Manager(t, Backend(t, mgr, backend), podgroup.Options{Lookups: mgr.GetCache()})))
	Run(t, mgr.Start)
}

// StartCluster starts a cluster for one test.
func StartCluster(t testing.TB, options localcluster.Options) *localcluster.Cluster {
	t.Helper()
	local, err := localcluster.Start(t.Context(), options)
	Must(t, err)
	t.Cleanup(func() { Must(t, errors.Join(local.Err(), local.Stop())) })
	return local
}

// User returns a new user with exactly these rights, once they have taken effect.
func User(t T, local *localcluster.Cluster, rules []rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	return Tenant(t, local, "default", nil, rules)
}

// Tenant is [User] for one who has more rights in a namespace.
func Tenant(t T, local *localcluster.Cluster, namespace string, own, clusterWide []rbacv1.PolicyRule) *rest.Config {
	t.Helper()
	ctx, name := context.Background(), "user-"+rand.String(8)
	restConfig, err := local.AddUser(name)
	Must(t, err)
	// The authorizer's cache lags. These rights tell when it has caught up, and grant nothing real.
	probe := func(resource string) []rbacv1.PolicyRule {
		return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{resource}, ResourceNames: []string{name}, Verbs: []string{"get"}}}
	}
	global, namespaced, user := metav1.ObjectMeta{Name: name}, metav1.ObjectMeta{Namespace: namespace, Name: name}, []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: name}}
	for _, object := range []client.Object{
		&rbacv1.ClusterRole{ObjectMeta: global, Rules: append(probe("configmaps"), clusterWide...)},
		&rbacv1.ClusterRoleBinding{ObjectMeta: global, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: name}, Subjects: user},
		&rbacv1.Role{ObjectMeta: namespaced, Rules: append(probe("services"), own...)},
		&rbacv1.RoleBinding{ObjectMeta: namespaced, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name}, Subjects: user},
	} {
		Must(t, local.Client.Create(ctx, object))
	}
	asUser, err := client.New(restConfig, client.Options{})
	Must(t, err)
	for _, object := range []client.Object{&corev1.ConfigMap{}, &corev1.Service{}} {
		Eventually(t, func() error {
			err := asUser.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)
			return Unless(apierrors.IsNotFound(err), "the user's rights have not taken effect: %v", err)
		})
	}
	return restConfig
}

// Namespace creates a namespace, and returns its name.
func Namespace(t T, admin client.Client) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	Must(t, admin.Create(context.Background(), namespace))
	return namespace.Name
}

// Owner returns a job that exists only in memory, for a cluster without garbage collector.
func Owner(namespace, name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "example.com/v1", Kind: "Job"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: uuid.NewUUID()},
	}
}

// Role returns a role whose pods have one unit each of a resource.
func Role(name string, replicas int32, resourceName corev1.ResourceName) podgroup.Role {
	return podgroup.Role{Name: name, Replicas: replicas, Template: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(0)),
		Containers: []corev1.Container{{
			Name: "main", Image: "main",
			Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{resourceName: resource.MustParse("1")}},
		}},
	}}}
}

// Workers returns a gang of pods with one CPU each.
func Workers(replicas int32) podgroup.Gang {
	return podgroup.Gang{Roles: []podgroup.Role{Role("worker", replicas, corev1.ResourceCPU)}}
}
