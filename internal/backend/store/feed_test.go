package store

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gangkit/gangkit/podgroup"
)

func TestWaitForTheCacheIsBounded(t *testing.T) {
	cluster := newStubCluster(t)
	cluster.informer.neverSyncs = true
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := New(cluster, stubKind).Get(t.Context(), podgroup.GetRequest{Key: testKey})
		if waited := time.Since(start); !errors.Is(err, podgroup.ErrUnavailable) || waited != syncTimeout {
			t.Errorf("got %v after %s, want ErrUnavailable after %s", err, waited, syncTimeout)
		}
	})
}
