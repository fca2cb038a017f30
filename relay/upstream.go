package relay

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/singleflight"

	"gaiad/internal/loopback"
)

const (
	connectLimit = 10 * time.Second
	probeLimit   = 2 * time.Second
	trustFor     = time.Second     // after a sidecar was last heard, no health probe is needed
	keepIdleFor  = 2 * time.Second // well inside uvicorn's 5 s, so that a POST never races its close
	maxIdleConns = 128
)

// upstreamConn is a connection to a sidecar. The request's own goroutine writes and reads it with
// net/http's parser: http.Transport would add two goroutines, and a hand-off each way.
type upstreamConn struct {
	net.Conn
	raw       syscall.RawConn
	reader    *bufio.Reader
	idleSince time.Time
}

// peer is what the relay remembers of one sidecar process.
type peer struct {
	Target
	address       string
	authorization []string
	heard         atomic.Int64 // on the clock of sinceStart
	probes        singleflight.Group

	mu     sync.Mutex      // guards the rest
	idle   []*upstreamConn // oldest first
	pruner *time.Timer
}

var processStart = time.Now().Add(-trustFor)

// sinceStart is monotonic, unlike a Unix time.
func sinceStart() int64 { return int64(time.Since(processStart)) }

func newPeer(target Target) *peer {
	return &peer{Target: target, address: loopback.Address(target.Port), authorization: []string{"Bearer " + target.Token}}
}

func (p *peer) noteHeard() (now int64) {
	now = sinceStart()
	p.heard.Store(now)
	return now
}

// checkHealth probes a sidecar that has been quiet. Requests that arrive together share one probe.
func (p *peer) checkHealth() error {
	if time.Duration(sinceStart()-p.heard.Load()) < trustFor {
		return nil
	}
	_, err, _ := p.probes.Do("", func() (any, error) {
		err := loopback.Expect200(context.Background(), probeLimit, http.MethodGet, loopback.URL(p.Port)+"/health", "")
		if err == nil {
			p.noteHeard()
		}
		return nil, err
	})
	return err
}

func (p *peer) connect(ctx context.Context) (*upstreamConn, error) {
	for l := p.takeIdle(); l != nil; l = p.takeIdle() {
		closed := true
		if l.raw.Control(func(fd uintptr) { closed = loopback.IsReadable(fd) }) == nil && !closed {
			return l, nil
		}
		_ = l.Close()
	}
	dialer := net.Dialer{Timeout: connectLimit, KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp4", p.address)
	if err != nil {
		return nil, err
	}
	raw, _ := conn.(*net.TCPConn).SyscallConn() // fails only for a nil connection
	return &upstreamConn{Conn: conn, raw: raw, reader: bufio.NewReader(conn)}, nil
}

func (p *peer) takeIdle() *upstreamConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	last := len(p.idle) - 1
	l := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	return l
}

// keepIdle keeps a connection whose response was read to its end.
func (p *peer) keepIdle(l *upstreamConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) >= maxIdleConns {
		_ = l.Close()
		return
	}
	l.idleSince = time.Now()
	p.idle = append(p.idle, l)
	if p.pruner == nil {
		p.pruner = time.AfterFunc(keepIdleFor, func() { p.prune(keepIdleFor) })
	}
}

// prune closes the connections that have been idle for age, and comes back for the others.
func (p *peer) prune(age time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && time.Since(p.idle[0].idleSince) >= age {
		_ = p.idle[0].Close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
	if len(p.idle) > 0 {
		p.pruner.Reset(age - time.Since(p.idle[0].idleSince))
	} else if p.pruner != nil {
		p.pruner.Stop()
		p.pruner = nil
	}
}
