package relay

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"gaiad/internal/loopback"
	"gaiad/sidecars"
)

const (
	probeLimit = 2 * time.Second
	trustFor   = time.Second // after a sidecar was last heard, no health probe is needed
)

// peer is what the relay remembers of one sidecar process.
type peer struct {
	sidecars.Sidecar
	address       string
	authorization []string
	heard         atomic.Int64 // on the clock of sinceStart
	probes        singleflight.Group
}

var processStart = time.Now().Add(-trustFor)

// sinceStart is monotonic, unlike a Unix time.
func sinceStart() int64 { return int64(time.Since(processStart)) }

func newPeer(target sidecars.Sidecar) *peer {
	return &peer{Sidecar: target, address: loopback.Address(target.Port), authorization: []string{"Bearer " + target.Token}}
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

func newTransport() *http.Transport {
	transport := loopback.NewTransport()
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		shared := &sharedConn{Conn: conn}
		shared.users.Add(1)
		return shared, nil
	}
	return transport
}

// sharedConn stays open until the transport and each query on it have let go. An agent forgets a run when
// its connection closes, so the request to cancel that run must reach it first.
type sharedConn struct {
	net.Conn
	users atomic.Int32
}

// Close is the transport's, which counts on it to end a read or a write.
func (c *sharedConn) Close() error {
	_ = c.SetDeadline(time.Unix(1, 0))
	c.release()
	return nil
}

func (c *sharedConn) release() {
	if c.users.Add(-1) == 0 {
		_ = c.Conn.Close()
	}
}
