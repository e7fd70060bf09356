package localcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/internal/keys"
)

// A Controller is a release of the chart. Helm installs it, and each of its containers runs as a local
// process, with the chart's arguments and service account. It is not for concurrent use.
type Controller struct {
	// Name is that of the release, and of its namespace.
	Name string

	cluster *Cluster
	service *service
	pod     corev1.PodSpec
	// replicas has nil for one that has been killed.
	replicas []*Process
	// ports has those of each replica, by the chart's names.
	ports []map[string]int
}

// InstallController returns once the webhooks answer. values are arguments for Helm's --set. With no
// namespace the controller serves all. Its webhooks can be reached until ctx ends.
func (c *Cluster) InstallController(ctx context.Context, backend, namespace string, values ...string) (_ *Controller, err error) {
	c.installing <- struct{}{}
	defer func() { <-c.installing }()
	r := &Controller{Name: "gangkit-" + rand.String(5), cluster: c}
	if r.service, err = newService(); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = r.service.listener.Close() })
	// No node has this label, so that the stand-in for the kubelet takes none of the chart's pods.
	values = append(values, "backend="+backend, fmt.Sprint("ports.webhooks=", r.service.port()), "nodeSelector.kubelet=real")
	if namespace != "" {
		values = append(values, "namespaces={"+namespace+"}")
	}
	if err := r.helm(ctx, "install", r.Name, r.chart(), "--create-namespace", "--set="+strings.Join(values, ",")); err != nil {
		return nil, err
	}

	deployment := &appsv1.Deployment{}
	if err := c.Client.Get(ctx, r.key(), deployment); err != nil {
		return nil, err
	}
	r.pod = deployment.Spec.Template.Spec
	r.replicas = make([]*Process, *deployment.Spec.Replicas)
	r.ports = make([]map[string]int, len(r.replicas))
	err = errors.Join(
		r.patch(ctx, &appsv1.Deployment{}, `{"spec":{"replicas":0}}`),
		r.patch(ctx, &corev1.Service{}, `{"spec":{"type":"ExternalName","externalName":"127.0.0.1"}}`))
	for i := range r.replicas {
		err = errors.Join(err, r.Start(ctx, i))
	}
	if err != nil {
		return nil, err
	}
	if err := c.await(ctx, "the controller's certificate", func() error { return r.MountSecret(ctx) }); err != nil {
		return nil, err
	}
	return r, c.await(ctx, "the controller's webhooks", func() error { return r.Probe(ctx, namespace) })
}

func (r *Controller) chart() string {
	return filepath.Join(r.cluster.builder.root, "charts", "gangkit")
}

// Upgrade runs helm upgrade with more values. The replicas run on as they are.
func (r *Controller) Upgrade(ctx context.Context, values ...string) error {
	// The Service and the Deployment have been patched since.
	return r.helm(ctx, "upgrade", r.Name, r.chart(), "--reuse-values", "--force-conflicts", "--set="+strings.Join(values, ","))
}

// Get returns the body of a replica's answer on one of the chart's ports, such as "metrics".
func (r *Controller) Get(ctx context.Context, replica int, port, path string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", r.ports[replica][port], path), nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Container is the chart's, for its probes.
func (r *Controller) Container() corev1.Container { return r.pod.Containers[0] }

func (r *Controller) key() client.ObjectKey { return client.ObjectKey{Namespace: r.Name, Name: r.Name} }

func (r *Controller) patch(ctx context.Context, object client.Object, patch string) error {
	object.SetNamespace(r.Name)
	object.SetName(r.Name)
	return r.cluster.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(patch)))
}

func (r *Controller) helm(ctx context.Context, args ...string) error {
	c := r.cluster
	path, err := c.builder.build(ctx, helm)
	if err != nil {
		return err
	}
	env := []string{"KUBECONFIG=" + c.Kubeconfig, "HOME=" + c.supervisor.dir}
	_, err = output(ctx, c.supervisor.dir, env, path, append(args, "--namespace="+r.Name, "--kube-context=envtest")...)
	return err
}

func (r *Controller) certificateDir() string { return filepath.Join(r.cluster.supervisor.dir, r.Name) }

// MountSecret does a kubelet's part, at first or after the Secret has changed.
func (r *Controller) MountSecret(ctx context.Context) error {
	secret := &corev1.Secret{}
	if err := r.cluster.Client.Get(ctx, r.key(), secret); err != nil {
		return err
	}
	if len(secret.Data) == 0 {
		return errors.New("its Secret is empty")
	}
	dir, err := os.MkdirTemp(r.cluster.supervisor.dir, "secret")
	for name, content := range secret.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return errors.Join(err, os.Symlink(dir, dir+".link"), os.Rename(dir+".link", r.certificateDir()))
}

// Probe returns nil if the webhook has labelled the template of a Job, in a dry run.
func (r *Controller) Probe(ctx context.Context, namespace string) error {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: cmp.Or(namespace, "default"), Name: "probe", Labels: map[string]string{keys.Gang: "true"}}}
	job.Spec.Template.Spec = corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "main"}}}
	if err := r.cluster.Client.Create(ctx, job, client.DryRunAll); err != nil {
		return err
	}
	if job.Spec.Template.Labels[keys.Gang] == "" {
		return errors.New("the webhook has not taken effect")
	}
	return nil
}

// command returns the program and the arguments of a pod's container.
func (r *Controller) command(ctx context.Context, pod corev1.PodSpec) (path string, args []string, _ error) {
	path, err := r.cluster.buildController(ctx)
	if err != nil {
		return "", nil, err
	}
	kubeconfig, err := r.cluster.kubeconfigOf(ctx, r.Name, pod.ServiceAccountName)
	return path, append(slices.Clone(pod.Containers[0].Args), "--kubeconfig="+kubeconfig), err
}

// ReplicaName is for [Cluster.CPUTime].
func (r *Controller) ReplicaName(replica int) string { return fmt.Sprint(r.Name, "-", replica) }

// Start starts a replica that does not run.
func (r *Controller) Start(ctx context.Context, replica int) error {
	path, args, err := r.command(ctx, r.pod)
	if err != nil {
		return err
	}
	ports := map[string]int{}
	for _, port := range r.Container().Ports {
		if ports[port.Name], err = r.cluster.freePort(); err != nil {
			return err
		}
	}
	r.ports[replica] = ports
	r.service.set(replica, net.JoinHostPort("127.0.0.1", fmt.Sprint(ports["webhooks"])))
	args = append(args, "--webhook-host=127.0.0.1", fmt.Sprint("--webhook-port=", ports["webhooks"]), "--certificate-dir="+r.certificateDir(),
		fmt.Sprint("--metrics-address=127.0.0.1:", ports["metrics"]), fmt.Sprint("--probe-address=127.0.0.1:", ports["probes"]))
	r.replicas[replica], err = r.cluster.Run(r.ReplicaName(replica), path, args...)
	return err
}

// Kill ends replicas with no chance to clean up. With no argument it ends all.
func (r *Controller) Kill(replicas ...int) error {
	var errs []error
	for i, process := range r.replicas {
		if process != nil && (len(replicas) == 0 || slices.Contains(replicas, i)) {
			errs = append(errs, process.Err(), process.Kill())
			r.replicas[i] = nil
			r.service.set(i, "")
		}
	}
	return errors.Join(errs...)
}

// Log returns the end of each replica's log.
func (r *Controller) Log() (log string) {
	for i := range r.replicas {
		log += r.cluster.supervisor.logTail(r.ReplicaName(i))
	}
	return log
}

// Remove takes the release away, and leaves the workloads as they are.
func (r *Controller) Remove(ctx context.Context) error {
	return errors.Join(r.Kill(), r.helm(ctx, "uninstall", r.Name, "--no-hooks", "--ignore-not-found"))
}

// Uninstall runs helm uninstall, and its hook. The cluster must run the Job controller.
func (r *Controller) Uninstall(ctx context.Context) error {
	// First, because a replica that outlives its permissions loses its lease and exits, which fails the cluster.
	if err := r.Kill(); err != nil {
		return err
	}
	uninstalled := make(chan error, 1)
	go func() { uninstalled <- r.helm(ctx, "uninstall", r.Name) }()
	var pods corev1.PodList
	err := r.cluster.await(ctx, "the pod of the chart's hook", func() error {
		if err := r.cluster.Client.List(ctx, &pods, client.InNamespace(r.Name), client.HasLabels{batchv1.JobNameLabel}); err != nil || len(pods.Items) > 0 {
			return err
		}
		return errors.New("there is none")
	})
	if err != nil {
		return err
	}
	path, args, err := r.command(ctx, pods.Items[0].Spec)
	if err == nil {
		_, err = output(ctx, "", nil, path, args...)
	}
	if err == nil {
		err = r.cluster.SetPodPhase(ctx, &pods.Items[0], corev1.PodSucceeded)
	}
	if err != nil {
		return err
	}
	return <-uninstalled
}
