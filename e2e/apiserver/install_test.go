package apiserver_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gangkit/gangkit/e2e/internal/harness"
	"github.com/gangkit/gangkit/internal/testing/localcluster"
	"github.com/gangkit/gangkit/podgroup"
)

const modulePath = "github.com/gangkit/gangkit"

func command(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s", name, args, err, &stderr)
	}
	return strings.TrimSpace(string(output))
}

func writeFile(t *testing.T, path string, content []byte) {
	t.Helper()
	harness.Must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)))
}

// moduleFiles returns the files of the working tree that belong to the root module.
func moduleFiles(t *testing.T) map[string][]byte {
	root, err := localcluster.Root(t.Context())
	harness.Must(t, err)
	files := map[string][]byte{}
	harness.Must(t, fs.WalkDir(os.DirFS(root), ".", func(path string, entry fs.DirEntry, err error) error {
		if path == ".git" || path == "e2e/tools" {
			if entry.IsDir() {
				return fs.SkipDir
			}
		} else if err == nil && entry.Type().IsRegular() {
			files[path], err = os.ReadFile(filepath.Join(root, path))
		}
		return err
	}))
	return files
}

// TestInstallFromOutside builds the README's operator in a new module, as a user would,
// and runs it. It is not parallel: a compiler would starve the other tests.
func TestInstallFromOutside(t *testing.T) {
	files, proxy, repository := moduleFiles(t), t.TempDir(), t.TempDir()
	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	for path, content := range files {
		writeFile(t, filepath.Join(repository, path), content)
		entry, err := zipped.Create(modulePath + "@v0.0.1/" + path)
		harness.Must(t, err)
		_, err = entry.Write(content)
		harness.Must(t, err)
	}
	harness.Must(t, zipped.Close())
	for name, content := range map[string][]byte{
		"list": []byte("v0.0.1\n"), "v0.0.1.info": []byte(`{"Version":"v0.0.1"}`), "v0.0.1.mod": files["go.mod"], "v0.0.1.zip": archive.Bytes(),
	} {
		writeFile(t, filepath.Join(proxy, modulePath, "@v", name), content)
	}
	git := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_ALLOW_PROTOCOL=file"}
	command(t, repository, git, "git", "init", "--initial-branch=main")
	command(t, repository, git, "git", "add", ".")
	command(t, repository, git, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=test")

	// A module cache of its own, fed from the user's, keeps these versions out of that.
	// With -trimpath the build cache still serves it.
	proxies := fmt.Sprintf("file://%s,file://%s/cache/download,%s", proxy, command(t, "", nil, "go", "env", "GOMODCACHE"), command(t, "", nil, "go", "env", "GOPROXY"))
	env := append([]string{"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GOWORK=off", "GOPROXY=" + proxies, "GONOSUMDB=" + modulePath}, git...)
	apply(t, string(files["examples/minimal/crd.yaml"]))
	harness.Must(t, local.SetVolcanoQueue(t.Context(), "default", "Open"))

	t.Run("zip", func(t *testing.T) { runOutside(t, files, "v0.0.1", env) })
	t.Run("git", func(t *testing.T) {
		runOutside(t, files, "main", append(env, "GOPRIVATE="+modulePath,
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+modulePath))
	})
}

func runOutside(t *testing.T, files map[string][]byte, version string, env []string) {
	dir := t.TempDir()
	for _, name := range []string{"main.go", "gang.go", "job.go", "pods.go"} {
		writeFile(t, filepath.Join(dir, name), files["examples/minimal/"+name])
	}
	command(t, dir, env, "go", "mod", "init", "example.com/operator")
	command(t, dir, env, "go", "get", modulePath+"@"+version)
	command(t, dir, env, "go", "mod", "tidy")
	command(t, dir, env, "go", "build", "-o", "operator", ".")
	if goMod := command(t, dir, env, "go", "mod", "edit", "-print"); strings.Contains(goMod, "replace") {
		t.Errorf("the module needs a replace directive:\n%s", goMod)
	}
	for importer, unwanted := range map[string][]string{
		".":                     {"k8s.io/kubernetes", "gangkit/internal/testing"},
		modulePath + "/volcano": {"scheduler-plugins", "gangkit/schedulerplugins", "gangkit/native", "gangkit/kai", "gangkit/yunikorn"},
	} {
		for pkg := range strings.FieldsSeq(command(t, dir, env, "go", "list", "-deps", importer)) {
			if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(pkg, part) }) {
				t.Errorf("%s compiles %s", importer, pkg)
			}
		}
	}

	operator, err := local.Run("minimal", filepath.Join(dir, "operator"))
	harness.Must(t, err)
	defer func() { harness.Must(t, errors.Join(operator.Err(), operator.Kill())) }()
	namespace, scheduler := harness.Namespace(t, local.Client), harness.SchedulerOf("volcano")
	var job *unstructured.Unstructured
	harness.Eventually(t, func() (err error) {
		job, err = local.Apply(t.Context(), `{apiVersion: minimal.example.com/v1, kind: Job, metadata: {name: job, namespace: `+namespace+`},
			spec: {workers: 2, template: {spec: {containers: [{name: main, image: main, resources: {limits: {cpu: 1}}}]}}}}`)
		return err
	})
	key := client.ObjectKeyFromObject(job)
	harness.AwaitReason(t, local.Client, job, podgroup.ReasonAwaitingScheduler)
	harness.Must(t, scheduler.PatchStatus(t.Context(), local.Client, key, `{"phase":"Inqueue"}`))
	harness.AwaitReason(t, local.Client, job, podgroup.ReasonAdmitted)
	if pods := harness.Pods(t, local.Client, namespace); len(pods) != 2 || pods[0].Annotations["scheduling.k8s.io/group-name"] != "job" {
		t.Errorf("got the pods %v", pods)
	}
	harness.Must(t, local.Client.Patch(t.Context(), job, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"suspend":true}}`))))
	harness.Eventually(t, func() error {
		_, err := scheduler.Get(t.Context(), local.Client, key)
		return harness.Unless(apierrors.IsNotFound(err), "the group remains: %v", err)
	})
}
