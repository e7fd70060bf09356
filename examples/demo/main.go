// Command demo gang-schedules one Kubeflow job or workload on a local cluster that is one node
// short, with the example operator or the controller, and a real scheduler. It checks what it shows.
//
//	make demo [BACKEND=scheduler-plugins|native|volcano|kai] [JOB=file]
//
// It submits the file's first job, which may have up to 100 pods, and shows that none is bound and why. It then
// adds nodes until all are, ends the job, and shows its groups released. It fails if any of that does not happen.
// Volcano and KAI need the programs that CONTRIBUTING.md names, and Volcano needs a job with requests.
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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/internal/cli/plan"
	"github.com/gangkit/gangkit/internal/keys"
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
	gangs, err := backends.NewManager(ctx, nil, backend, backends.Options{}, podgroup.Options{})
	if err != nil {
		return err
	}
	d, backend := &demo{}, gangs.Describe().Name
	files := plan.Files{Names: []string{file}, Stdin: os.Stdin, Stderr: os.Stderr}
	if !files.Each(func(job *plan.Job, warn func(string)) error { return d.consider(ctx, gangs, job, warn) }) || d.job == nil {
		return fmt.Errorf("%s: there is no job to run", file)
	}
	if missing := localcluster.MissingScheduler(backend); missing != "" {
		return fmt.Errorf("cannot run the %s scheduler: %s", backend, missing)
	}

	heading("Starting etcd, kube-apiserver, the %s scheduler and an operator", backend)
	options := localcluster.Options{Backends: []string{backend}, Schedulers: []string{backend}, JobCRDs: true, Log: os.Stdout}
	if d.job.IsWorkload() {
		options.Workloads = []string{d.job.Object.GetKind()}
	}
	if d.cluster, err = localcluster.Start(ctx, options); err != nil {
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

// consider takes the first job. It refuses one with which there is nothing to show, before anything is built.
func (d *demo) consider(ctx context.Context, gangs *podgroup.Manager, job *plan.Job, warn func(string)) error {
	const mostPods = 100
	if d.job != nil {
		return nil
	}
	// What kubectl get adds belongs to another cluster.
	job.Object.SetUID("")
	job.Object.SetResourceVersion("")
	job.Object.SetManagedFields(nil)
	plans, err := job.Plan(ctx, gangs, warn)
	if err != nil {
		return err
	}
	if len(plans) == 0 || plans[0].Group == nil || job.Idle != "" {
		return errors.New("the job would get no gang: it has no pods, is suspended or is another controller's, or the backend is off")
	}
	for _, plan := range plans {
		for _, warning := range plan.Warnings {
			if warning.Reason == podgroup.WarningNoRequests || warning.Reason == podgroup.WarningSchedulerKept {
				return errors.New("with that, the scheduler would place the pods one by one")
			}
		}
		if plan.Group != nil {
			d.roles = append(d.roles, plan.Group.Spec.Roles...)
		}
	}
	for _, role := range d.roles {
		d.pods += int(role.Replicas)
	}
	if d.pods > mostPods {
		return fmt.Errorf("the job has %d pods, and the demo is limited to %d", d.pods, mostPods)
	}
	if d.job, d.spec = job, plans[0].Group.Spec; job.IsWorkload() {
		job.Object.SetLabels(labels.Merge(job.Object.GetLabels(), labels.Set{keys.Gang: "true"}))
	}
	return nil
}

func heading(format string, args ...any) { fmt.Printf("\n==> "+format+"\n", args...) }
