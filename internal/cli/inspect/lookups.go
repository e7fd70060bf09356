package inspect

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// lookups is for [podgroup.Options.Lookups]. It reads each thing once, however many gangs ask
// for it, and takes what the user may not read to be empty.
type lookups struct {
	in *Inspector
	// limitRanges has nil for a namespace in which they could not be read.
	limitRanges map[string]*corev1.LimitRangeList
	classes     map[string]classLookup
}

type classLookup struct {
	class nodev1.RuntimeClass
	err   error
}

const defaultsOfPods = "limit ranges and runtime classes"

func (l *lookups) Get(ctx context.Context, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	known, isKnown := l.classes[key.Name]
	if !isKnown {
		known.err = l.in.connection.GetAPIReader().Get(ctx, key, &known.class)
		l.classes[key.Name] = known
	}
	if l.in.isForbidden(known.err, defaultsOfPods) {
		return nil
	}
	known.class.DeepCopyInto(object.(*nodev1.RuntimeClass))
	return known.err
}

func (l *lookups) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	ranges, err := l.limitRangesIn(ctx, new(client.ListOptions).ApplyOptions(options).Namespace)
	if ranges != nil {
		ranges.DeepCopyInto(list.(*corev1.LimitRangeList))
	}
	return err
}

func (l *lookups) limitRangesIn(ctx context.Context, namespace string) (*corev1.LimitRangeList, error) {
	if ranges, isKnown := l.limitRanges[namespace]; isKnown {
		return ranges, nil
	}
	ranges := &corev1.LimitRangeList{}
	err := l.in.connection.GetAPIReader().List(ctx, ranges, client.InNamespace(namespace))
	if l.in.isForbidden(err, defaultsOfPods) {
		ranges = nil
	} else if err != nil {
		return nil, err
	}
	l.limitRanges[namespace] = ranges
	return ranges, nil
}
