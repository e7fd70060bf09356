package plugin_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gangkit/gangkit/internal/cli/plugin"
)

func TestCommandLineWithNoCluster(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "") // or a test in a pod would find that pod's cluster
	const job = " -f ../../../examples/jobs/pytorch.yaml"
	for commandLine, want := range map[string]struct {
		status int
		text   string
	}{
		"":                                    {plugin.ExitOK, "kubectl gang [command]"},
		"--version":                           {plugin.ExitOK, "kubectl gang version (devel)"},
		"why --help":                          {plugin.ExitOK, "kubectl gang why pytorchjob/train"},
		"plan --backend volcano -n ml" + job:  {plugin.ExitOK, "  name: train\n  namespace: ml\n"},
		"plan --backend native -o json" + job: {plugin.ExitOK, `"minCount": 3`},
		"plan --backend mesos" + job:          {plugin.ExitError, `unknown backend "mesos"`},
		"plan" + job:                          {plugin.ExitError, "with --backend NAME, plan needs no cluster"},
		"list":                                {plugin.ExitError, "no cluster is configured"},
		"list -o wide":                        {plugin.ExitUsage, `--output must be json or yaml, not "wide"`},
		"list --wach":                         {plugin.ExitUsage, "unknown flag: --wach"},
		"why train":                           {plugin.ExitUsage, "KIND/NAME"},
		"fit job.yaml":                        {plugin.ExitUsage, "-f FILE"},
		"delete":                              {plugin.ExitUsage, `unknown command "delete"`},
	} {
		var out, errs strings.Builder
		status := plugin.Run(t.Context(), append(strings.Fields(commandLine), "--kubeconfig", empty), plugin.Streams{Out: &out, Err: &errs})
		if lines := strings.Count(errs.String(), "\n"); status != want.status || lines != min(status, 1) || !strings.Contains(out.String()+errs.String(), want.text) {
			t.Errorf("%q: got status %d and:\n%s%s\nwant %+v", commandLine, status, &out, &errs, want)
		}
	}
}
