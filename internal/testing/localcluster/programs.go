package localcluster

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// A program is built from one of the modules under e2e/tools.
type program struct {
	name, module, pkg string
	// estimate is for a first build on two cores.
	estimate string
}

var (
	etcd                      = program{"etcd", "kubernetes", "go.etcd.io/etcd/server/v3", "10 seconds"}
	apiServer                 = program{"kube-apiserver", "kubernetes", "k8s.io/kubernetes/cmd/kube-apiserver", "4 minutes"}
	kubeScheduler             = program{"kube-scheduler", "kubernetes", "k8s.io/kubernetes/cmd/kube-scheduler", "1 minute"}
	controllerManager         = program{"kube-controller-manager", "kubernetes", "k8s.io/kubernetes/cmd/kube-controller-manager", "1 minute"}
	coscheduler               = program{"coscheduling", "coscheduling", ".", "3 minutes"}
	jobSetController          = program{"jobset", "workloads", "sigs.k8s.io/jobset", "3 minutes"}
	leaderWorkerSetController = program{"lws", "workloads", "sigs.k8s.io/lws/cmd", "30 seconds"}
	helm                      = program{"helm", "kubernetes", "helm.sh/helm/v4/cmd/helm", "1 minute"}
	controllerGen             = program{"controller-gen", "crds", "sigs.k8s.io/controller-tools/cmd/controller-gen", "30 seconds"}
)

// A builder makes programs and CRDs once, and keeps them outside the checkout.
type builder struct {
	root, cache string
	log         io.Writer
}

func newBuilder(ctx context.Context, log io.Writer) (builder, error) {
	root, err := Root(ctx)
	if err != nil {
		return builder{}, err
	}
	cache := os.Getenv("GANGKIT_CACHE")
	if cache == "" {
		if cache, err = os.UserCacheDir(); err != nil {
			return builder{}, fmt.Errorf("set GANGKIT_CACHE: %w", err)
		}
		cache = filepath.Join(cache, "gangkit")
	}
	if cache, err = filepath.Abs(cache); err != nil {
		return builder{}, err
	}
	return builder{root: root, cache: cache, log: log}, os.MkdirAll(cache, 0o755)
}

// Root returns the directory of the gangkit checkout that the process runs in.
func Root(ctx context.Context) (string, error) {
	return goCommand(ctx, "", nil, "list", "-m", "-f", "{{.Dir}}", "github.com/gangkit/gangkit")
}

// Build makes the control plane and the CRDs ahead of their first use.
func Build(ctx context.Context) error {
	b, err := newBuilder(ctx, os.Stderr)
	if err != nil {
		return err
	}
	for _, p := range []program{apiServer, etcd} {
		if _, err := b.build(ctx, p); err != nil {
			return err
		}
	}
	_, err = b.volcanoCRDs(ctx)
	return err
}

// build returns the path of a program.
func (b builder) build(ctx context.Context, p program) (string, error) {
	module := filepath.Join(b.root, "e2e", "tools", p.module)
	pins := sha256.New()
	for _, name := range []string{"go.mod", "go.sum", "main.go"} {
		content, err := os.ReadFile(filepath.Join(module, name))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return "", err
		}
		pins.Write(content)
	}
	name := fmt.Sprintf("%s-%s-%s", p.name, runtime.GOARCH, hex.EncodeToString(pins.Sum(nil)[:6]))
	return b.once(ctx, name, fmt.Sprintf("%s (once; about %s on two cores)", p.name, p.estimate), func(output string) error {
		linker := "-s -w"
		if p.module == "kubernetes" {
			version, err := goCommand(ctx, module, nil, "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")
			if err != nil {
				return err
			}
			// Without these the server calls itself v0.0.0, which kubectl rejects.
			minor, _, _ := strings.Cut(strings.TrimPrefix(version, "v1."), ".")
			linker += fmt.Sprintf(" -X %[1]s.gitVersion=%s -X %[1]s.gitMajor=1 -X %[1]s.gitMinor=%[3]s", "k8s.io/component-base/version", version, minor)
		}
		// This downloads the modules, which the build would do one at a time.
		if _, err := goCommand(ctx, module, []string{"CGO_ENABLED=0"}, "list", "-deps", p.pkg); err != nil {
			return err
		}
		// Inlining and debug information take a third of the build's time. The compilers'
		// own threads and garbage collection take a quarter of the rest.
		env := []string{"CGO_ENABLED=0", "GOMAXPROCS=1", "GOGC=400", "GOMEMLIMIT=1536MiB"}
		_, err := goCommand(ctx, module, env, "build", fmt.Sprintf("-p=%d", runtime.GOMAXPROCS(0)),
			"-gcflags=all=-l -dwarf=false", "-ldflags="+linker, "-o", output, p.pkg)
		return err
	})
}

// once returns the path of name in the cache, and has produce write it if it is
// missing. An interrupted build leaves nothing there, and resumes from Go's own cache.
func (b builder) once(ctx context.Context, name, description string, produce func(output string) error) (string, error) {
	path := filepath.Join(b.cache, name)
	unlock, err := lock(ctx, path+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}

	fmt.Fprintf(b.log, "Building %s\n", description)
	start, done := time.Now(), make(chan error)
	go func() { done <- errors.Join(os.RemoveAll(path+".partial"), produce(path+".partial")) }()
	progress := time.NewTicker(30 * time.Second)
	defer progress.Stop()
	for {
		select {
		case <-progress.C:
			fmt.Fprintf(b.log, "  still building after %s\n", time.Since(start).Round(time.Second))
		case err := <-done:
			if err != nil {
				return "", err
			}
			fmt.Fprintf(b.log, "  built in %s\n", time.Since(start).Round(time.Second))
			return path, os.Rename(path+".partial", path)
		}
	}
}

// lock keeps test packages that run at once from building the same thing.
func lock(ctx context.Context, path string) (unlock func(), _ error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return func() { _ = file.Close() }, nil
		}
		if ctx.Err() != nil || !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, errors.Join(ctx.Err(), err, file.Close())
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func goCommand(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	// A -modfile in GOFLAGS would hide the pins of the modules here.
	return output(ctx, dir, append(env, "GOFLAGS=-buildvcs=false"), "go", args...)
}

func output(ctx context.Context, dir string, env []string, name string, args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), env...), &stdout, &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // lets go wait for its compilers
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", filepath.Base(name), args[0], errors.Join(ctx.Err(), err), &stderr)
	}
	return strings.TrimSpace(stdout.String()), nil
}

// buildController builds this checkout's controller, once for each cluster.
func (c *Cluster) buildController(ctx context.Context) (string, error) {
	b := c.builder
	b.cache = c.supervisor.dir
	return b.once(ctx, "gangkit-controller", "gangkit-controller", func(output string) error {
		_, err := goCommand(ctx, b.root, nil, "build", "-o", output, "./cmd/gangkit-controller")
		return err
	})
}
