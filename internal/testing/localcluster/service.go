package localcluster

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
)

// A service does kube-proxy's part, on loopback: it passes each connection to any address that takes it.
type service struct {
	listener  net.Listener
	lock      sync.Mutex
	addresses map[int]string
}

func newService() (*service, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &service{listener: listener, addresses: map[int]string{}}
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go s.forward(connection)
		}
	}()
	return s, nil
}

// freePort stays below the ports that the kernel hands out, since a replica may not listen for some seconds.
func (c *Cluster) freePort() (port int, err error) {
	const first, count = 10_000, 20_000
	for range 100 {
		port = first + rand.IntN(count)
		if _, isTaken := c.ports.LoadOrStore(port, true); isTaken {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return port, listener.Close()
		}
	}
	return 0, errors.Join(errors.New("no port is free"), err)
}

func (s *service) port() int { return s.listener.Addr().(*net.TCPAddr).Port }

// set gives a replica its address, or "" for none.
func (s *service) set(replica int, address string) {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.addresses[replica] = address
}

func (s *service) forward(from net.Conn) {
	defer func() { _ = from.Close() }()
	s.lock.Lock()
	addresses := slices.Collect(maps.Values(s.addresses))
	s.lock.Unlock()
	for _, i := range rand.Perm(len(addresses)) {
		to, err := net.Dial("tcp", addresses[i])
		if err != nil {
			continue
		}
		go func() {
			_, _ = io.Copy(to, from)
			_ = to.Close()
		}()
		_, _ = io.Copy(from, to)
		return
	}
}
