// Package options reads a cluster's options from flags, so that the controller and the plugin size a gang alike.
package options

import (
	"flag"

	corev1 "k8s.io/api/core/v1"

	"github.com/gangkit/gangkit/backends"
	"github.com/gangkit/gangkit/podgroup"
)

// Cluster holds for every gang of a cluster.
type Cluster struct {
	Backends backends.Options
	Manager  podgroup.Options
}

// AddTo defines the flags.
func (c *Cluster) AddTo(flags *flag.FlagSet) {
	flags.Func("scheduler-name", "The pods' schedulerName, if this `name` is not the backend's default", func(name string) error {
		c.Backends.Volcano.SchedulerName = name
		c.Backends.SchedulerPlugins.SchedulerName = name
		c.Backends.Native.SchedulerName = name
		c.Backends.KAI.SchedulerName = name
		return nil
	})
	flags.StringVar(&c.Backends.KAI.DefaultQueue, "kai-default-queue", "", "The queue of a gang that names none")
	flags.StringVar(&c.Backends.KAI.Topology, "kai-topology", "", "The only Topology object that gangs may use")
	flags.BoolVar(&c.Manager.Strict, "strict", false, "Refuse a workload with a setting that the backend lacks, in place of a warning")
	flags.Func("ignored-resource", "A `resource` that pods request and no node advertises; can be repeated", func(name string) error {
		c.Manager.IgnoredResources = append(c.Manager.IgnoredResources, corev1.ResourceName(name))
		return nil
	})
}
