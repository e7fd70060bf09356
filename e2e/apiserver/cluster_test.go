package apiserver_test

import (
	"fmt"
	"path/filepath"
	"sync"
	"testing"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
)

// Parallel tests add users. The race detector is the judge.
func TestUsersCanBeAddedConcurrently(t *testing.T) {
	t.Parallel()
	var adding sync.WaitGroup
	for i := range 16 {
		adding.Go(func() {
			if _, err := local.AddUser(fmt.Sprint("concurrent-", i)); err != nil {
				t.Error(err)
			}
		})
	}
	adding.Wait()
}

func TestStoppedClusterLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	own, err := localcluster.Start(t.Context(), localcluster.Options{})
	harness.Must(t, err)
	harness.Must(t, own.Stop())
	if left, err := filepath.Glob(filepath.Join(dir, "*")); err != nil || len(left) > 0 {
		t.Errorf("got %v, %v", left, err)
	}
}
