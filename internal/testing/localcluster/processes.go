package localcluster

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// reaperScript waits for the end of its input, which comes when the cluster is stopped
// or this process dies in any way, and then leaves nothing behind.
const reaperScript = `
cat >/dev/null
for file in "$1"/*.pid; do kill -9 "$(cat "$file")"; done 2>/dev/null
rm -rf "$1" 2>/dev/null || { sleep 1; rm -rf "$1"; }
`

// A supervisor owns a cluster's directory and processes.
type supervisor struct {
	dir      string
	reaper   *exec.Cmd
	lifeline io.Closer

	lock      sync.Mutex
	processes []*Process
}

func newSupervisor() (*supervisor, error) {
	dir, err := os.MkdirTemp("", "gangkit-")
	if err != nil {
		return nil, err
	}
	s := &supervisor{dir: dir, reaper: exec.Command("sh", "-c", reaperScript, "gangkit-reaper", dir)}
	s.reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of Ctrl-C
	if s.lifeline, err = s.reaper.StdinPipe(); err != nil {
		return nil, err
	}
	return s, s.reaper.Start()
}

// launcher returns a script that becomes the program at path, after telling the
// reaper its process id. envtest gives no other way to learn that.
func (s *supervisor) launcher(name, path string) (string, error) {
	quoted := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	script := filepath.Join(s.dir, name+".sh")
	content := fmt.Sprintf("#!/bin/sh\necho $$ >%s && exec %s \"$@\"\n", quoted(s.pidFile(name)), quoted(path))
	// A fork while the file is open for writing would make its exec fail.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return script, os.WriteFile(script, []byte(content), 0o700)
}

func (s *supervisor) pidFile(name string) string { return filepath.Join(s.dir, name+".pid") }

func (s *supervisor) logFile(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(s.dir, name+".log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
}

func (s *supervisor) logTail(name string) string {
	const tailBytes = 2000
	content, _ := os.ReadFile(filepath.Join(s.dir, name+".log"))
	return string(content[max(0, len(content)-tailBytes):])
}

// kill ends a program with no chance to clean up.
func (s *supervisor) kill(name string) error {
	text, err := os.ReadFile(s.pidFile(name))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	if err := errors.Join(os.Remove(s.pidFile(name)), syscall.Kill(pid, syscall.SIGKILL)); err != nil {
		return err
	}
	for syscall.Kill(pid, 0) == nil {
		time.Sleep(10 * time.Millisecond)
	}
	return nil
}

func (s *supervisor) started() []*Process {
	s.lock.Lock()
	defer s.lock.Unlock()
	return slices.Clone(s.processes)
}

func (s *supervisor) stop() error {
	err := errors.Join(s.lifeline.Close(), s.reaper.Wait())
	for _, process := range s.started() {
		<-process.exited
	}
	return err
}

// A Process is a program that ends with its cluster.
type Process struct {
	name       string
	supervisor *supervisor
	exited     chan struct{}
	killed     atomic.Bool
}

// Run starts a program with KUBECONFIG set to the cluster's. The name must be unique
// among those running.
func (c *Cluster) Run(name, path string, args ...string) (*Process, error) {
	s := c.supervisor
	script, err := s.launcher(name, path)
	if err != nil {
		return nil, err
	}
	log, err := s.logFile(name)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(script, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, log, log
	// Volcano's scheduler always opens a socket, by default in a shared directory.
	cmd.Env = append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "DEBUG_SOCKET_DIR="+s.dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	process := &Process{name: name, supervisor: s, exited: make(chan struct{})}
	s.lock.Lock()
	s.processes = append(s.processes, process)
	s.lock.Unlock()
	go func() {
		_ = cmd.Wait() // Err reports any exit
		_ = os.Remove(s.pidFile(name))
		close(process.exited)
	}()
	// The reaper must know the process before anyone can stop the cluster.
	for process.Err() == nil {
		if info, err := os.Stat(s.pidFile(name)); err == nil && info.Size() > 0 {
			return process, nil
		}
		time.Sleep(time.Millisecond)
	}
	return nil, process.Err()
}

// Kill ends the process with no chance to clean up.
func (p *Process) Kill() error {
	p.killed.Store(true)
	if err := p.supervisor.kill(p.name); err != nil {
		return err
	}
	<-p.exited
	return nil
}

// Err is nil unless the process has ended by itself.
func (p *Process) Err() error {
	select {
	case <-p.exited:
		if !p.killed.Load() {
			return fmt.Errorf("%s has exited; its log ends:\n%s", p.name, p.supervisor.logTail(p.name))
		}
	default:
	}
	return nil
}

// CPUTime returns how much CPU the running programs of these names have used.
func (c *Cluster) CPUTime(names ...string) (total time.Duration, _ error) {
	for _, name := range names {
		pid, err := os.ReadFile(c.supervisor.pidFile(name))
		if err != nil {
			return 0, err
		}
		stat, err := os.ReadFile(filepath.Join("/proc", strings.TrimSpace(string(pid)), "stat"))
		if err != nil {
			return 0, err
		}
		// After the name come the state and ten more fields, and then two times in hundredths of a second.
		var user, system int64
		fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
		if _, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system); err != nil {
			return 0, err
		}
		total += time.Duration(user+system) * 10 * time.Millisecond
	}
	return total, nil
}

// Memory returns the resident bytes of a running program that no file backs, which leaves out its code.
func (c *Cluster) Memory(name string) (bytes int64, _ error) {
	pid, err := os.ReadFile(c.supervisor.pidFile(name))
	if err != nil {
		return 0, err
	}
	status, err := os.ReadFile(filepath.Join("/proc", strings.TrimSpace(string(pid)), "status"))
	if err != nil {
		return 0, err
	}
	_, amount, _ := strings.Cut(string(status), "RssAnon:")
	_, err = fmt.Sscan(amount, &bytes)
	return bytes << 10, err
}
