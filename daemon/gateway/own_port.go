package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"

	"gaiad/daemon/internal/httpserver"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/peer"
	"gaiad/internal/plain"
	"gaiad/lemonade"
)

// ownPort listens where programs expect another server, and so send no key. The system must prove that a connection is this user's.
type ownPort struct {
	server    *http.Server // nil while it is closed
	listeners listeners
}

// open listens on both loopback addresses, since localhost may mean either.
func (o *ownPort) open(port int, handler http.Handler, journal *events.Journal) error {
	if !lemonade.PortFree(port) {
		return fmt.Errorf("another program has port %d", port)
	}
	server := httpserver.New(handler, journal)
	withConn := server.ConnContext
	server.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(withConn(ctx, conn), proofKey{}, newProof(conn))
	}
	var failures []error
	for _, host := range []string{loopback.Host, "::1"} {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(host, strconv.Itoa(port)))
		if err != nil {
			failures = append(failures, err)
			continue
		}
		o.server, o.listeners = server, append(o.listeners, listener)
		go httpserver.Serve(server, listener, journal)
	}
	if o.server == nil {
		return errors.Join(failures...)
	}
	return nil
}

// close frees the port at once, and lets the answers in progress end in their own time.
func (o *ownPort) close() (wasOpen bool) {
	wasOpen = o.server != nil
	if wasOpen {
		o.listeners.close()
		o.server.SetKeepAlivesEnabled(false)
	}
	*o = ownPort{}
	return wasOpen
}

// proof asks the system about a connection when that is first needed, and remembers the answers.
type proof struct {
	peer    func() (peer.Peer, error)
	program func() string
}

type proofKey struct{}

func newProof(conn net.Conn) proof {
	prove := sync.OnceValues(func() (peer.Peer, error) { return peer.Prove(conn) })
	return proof{prove, sync.OnceValue(func() string {
		proven, _ := prove()
		_, name := proven.Program()
		return plain.Name(name)
	})}
}

func proofOf(r *http.Request) proof { return r.Context().Value(proofKey{}).(proof) }

// admitOwn refuses a web page, another user, and a gaiad that takes this one for its model server.
func admitOwn(w http.ResponseWriter, r *http.Request, toFree string) (err error) {
	defer func() {
		if err != nil {
			w.Header().Set("Connection", "close")
		}
	}()
	if err := loopback.Check(r); err != nil {
		return err
	}
	if _, err := proofOf(r).peer(); err != nil {
		return fault.New(http.StatusForbidden, "this port serves only the user who runs gaiad: %w", err).
			Fix("ask that user for a key to the OpenAI port")
	}
	if r.UserAgent() == modelserver.UserAgent {
		return fault.New(http.StatusMisdirectedRequest, "this is a gaiad's address for its user's programs, and no Lemonade or Ollama").
			Fix("to free the port, run `%s`", toFree)
	}
	httpserver.Admit(r)
	return nil
}
