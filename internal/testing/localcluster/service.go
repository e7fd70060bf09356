package localcluster

import (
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

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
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
