// Command demo gang-schedules one Kubeflow job on a local cluster that is one node
// short, with the example operator and a real scheduler. It checks what it shows.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/examples/kubeflow"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
)

func main() {
	backend := flag.String("backend", "scheduler-plugins", "scheduler-plugins, native, volcano or kai")
	file := flag.String("job", "examples/jobs/pytorch.yaml", "a manifest whose first job is run")
	flag.Parse()
	ctrl.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *backend, *file)
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, backend, file string) (err error) {
	d := &demo{}
	if d.job, err = readJob(file); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if backend, err = d.plan(ctx, backend); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if missing := localcluster.MissingScheduler(backend); missing != "" {
		return fmt.Errorf("cannot run the %s scheduler: %s", backend, missing)
	}

	heading("Starting etcd, kube-apiserver, the %s scheduler and the example operator", backend)
	d.cluster, err = localcluster.Start(ctx, localcluster.Options{
		Backends: []string{backend}, Schedulers: []string{backend}, JobCRDs: true, Log: os.Stdout,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.cluster.Stop()) }()
	stopOperator, err := d.startOperator(ctx, backend)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stopOperator()) }()
	return d.play(ctx, backend)
}

func readJob(name string) (*kubeflow.Job, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for object, err := range kubeflow.Manifests(file) {
		if _, ok := errors.AsType[*kubeflow.DuplicateKeyError](err); ok {
			fmt.Fprintln(os.Stderr, "warning:", err)
			continue
		} else if err != nil {
			return nil, err
		}
		// What kubectl get adds belongs to another cluster.
		object.SetUID("")
		object.SetResourceVersion("")
		object.SetManagedFields(nil)
		kubeflow.CompleteName(object)
		return kubeflow.Read(object)
	}
	return nil, errors.New("holds no job")
}

// plan refuses a job with which there is nothing to show, before anything is built.
// It returns the backend's own name.
func (d *demo) plan(ctx context.Context, name string) (string, error) {
	const mostPods = 100
	gangs, err := backends.NewManager(ctx, nil, name, backends.Options{}, podgroup.Options{})
	if err != nil {
		return "", err
	}
	plan, err := gangs.Plan(ctx, d.job.Object, d.job.Gang)
	if err != nil {
		return "", d.job.Locate(err)
	}
	if plan.Group == nil || d.job.Suspended || d.job.ManagedElsewhere {
		return "", errors.New("the job would get no gang: it has no pods, is suspended or is another controller's, or the backend is off")
	}
	for _, warning := range plan.Warnings {
		text := d.job.Field(warning.Field) + ": " + warning.Message
		if warning.Reason == podgroup.WarningNoRequests || warning.Reason == podgroup.WarningSchedulerKept {
			return "", errors.New(text)
		}
		fmt.Println("warning:", text)
	}
	d.spec = plan.Group.Spec
	for _, role := range d.spec.Roles {
		d.pods += int(role.Replicas)
	}
	if d.pods > mostPods {
		return "", fmt.Errorf("the job has %d pods, and the demo is limited to %d", d.pods, mostPods)
	}
	return gangs.Describe().Name, nil
}

func heading(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }
