package harness

import (
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gangkit/gangkit/internal/cli/plugin"
)

// A Plugin runs kubectl-gang in this process.
type Plugin struct{ Kubeconfig string }

// An Output is what a command printed, and its exit status.
type Output struct {
	Out, Err string
	Status   int
}

// PluginFor returns the plugin of a user, whose context has a namespace.
func PluginFor(t testing.TB, user *rest.Config, namespace string) Plugin {
	t.Helper()
	p := Plugin{filepath.Join(t.TempDir(), "kubeconfig")}
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: user.Host, CertificateAuthorityData: user.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"user": {ClientCertificateData: user.CertData, ClientKeyData: user.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "local", AuthInfo: "user", Namespace: namespace}},
		CurrentContext: "test",
	}, p.Kubeconfig))
	return p
}

// Run runs a command line, whose words are split at spaces.
func (p Plugin) Run(commandLine, stdin string) Output {
	var out, errs strings.Builder
	status := p.Stream(context.Background(), commandLine, strings.NewReader(stdin), &out, &errs)
	return Output{out.String(), errs.String(), status}
}

// Stream is Run for a command that goes on until ctx ends.
func (p Plugin) Stream(ctx context.Context, commandLine string, stdin io.Reader, out, errs io.Writer) int {
	return plugin.Run(ctx, append(strings.Fields(commandLine), "--kubeconfig", p.Kubeconfig), plugin.Streams{In: stdin, Out: out, Err: errs})
}

// Want returns an error unless the status is that, and the output has each of the texts. Runs of spaces count as one.
func (o Output) Want(status int, texts ...string) error {
	all := strings.Join(strings.Fields(o.Out+" "+o.Err), " ")
	ok := o.Status == status
	for _, text := range texts {
		ok = ok && strings.Contains(all, text)
	}
	return Unless(ok, "want status %d and %q, got status %d and:\n%s%s", status, texts, o.Status, o.Out, o.Err)
}
