package apiserver_test

import (
	"fmt"
	"sync"
	"testing"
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
