// Package paged reads a list from the API server without holding all of it in memory.
package paged

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Each calls use for every item of a list of empty's type.
func Each[Item runtime.Object](ctx context.Context, server client.Reader, empty client.ObjectList, use func(Item), options ...client.ListOption) error {
	pages := pager.New(func(ctx context.Context, page metav1.ListOptions) (runtime.Object, error) {
		list := empty.DeepCopyObject().(client.ObjectList)
		return list, server.List(ctx, list, append(options, client.Limit(page.Limit), client.Continue(page.Continue))...)
	})
	pages.PageBufferSize = 1
	return pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		use(item.(Item))
		return nil
	})
}
