// Package e2e_test checks the README's support table, and the steps of kind.sh against stand-ins for the programs that it runs.
package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// standIn logs its name and first argument, and fails if FAIL is those.
const standIn = `#!/bin/sh
step="$(basename "$0") $1"
echo "$step" >>"$STEPS"
test "$step" != "$FAIL"
`

func TestKindScriptAlwaysDeletesItsClusterAndKeepsTheLogsOfAFailure(t *testing.T) {
	const installed = "kind create,docker exec,kubectl apply,kubectl wait,kubectl wait,kubectl wait"
	for _, c := range []struct{ fail, steps, message string }{
		{"", installed + ",make e2e-cluster,kind delete", ""},
		{"make e2e-cluster", installed + ",make e2e-cluster,kind export,kind delete", ""},
		{"kind delete", installed + ",make e2e-cluster,kind delete", ""},
		{"kubectl apply", "kind create,docker exec,kubectl apply,kind export,kind delete", ""},
		{"kind create", "kind create,kind export,kind delete", ""},
		{"docker info", "docker info", "needs a running Docker engine"},
	} {
		dir := t.TempDir()
		for _, name := range []string{"kind", "kubectl", "make", "docker"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(standIn), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		kind := "kind"
		if c.fail == "docker info" {
			kind = ""
		}
		script := exec.Command("bash", "kind.sh")
		script.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "STEPS=" + filepath.Join(dir, "steps"), "FAIL=" + c.fail, "KIND=" + kind}
		output, err := script.CombinedOutput()
		log, _ := os.ReadFile(filepath.Join(dir, "steps"))
		steps := strings.ReplaceAll(strings.TrimSpace(string(log)), "\n", ",")
		if steps != c.steps || (err != nil) != (c.fail != "") || !strings.Contains(string(output), c.message) {
			t.Errorf("when %q fails: got the steps %q, %v and %q", c.fail, steps, err, output)
		}
	}
}
