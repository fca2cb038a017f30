package gateway

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strconv"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/settings"
)

// gaiad chooses among these ports. They lie below those that the system hands out at random, any of
// which some connection might be using at the next start.
const firstOpenAIPort, lastOpenAIPort = 13310, 13409

// binding is where and how the port listens. It always does so on loopback, without TLS,
// so that opening it to others changes nothing for this machine's apps.
type binding struct {
	port      int
	address   string // the one beyond loopback, or ""
	cert, key string // files, for TLS there
}

func bindingOf(saved settings.Settings) binding {
	return binding{saved.OpenAIPort, saved.OpenAIListen, saved.OpenAITLSCert, saved.OpenAITLSKey}
}

// with applies a request. An address comes with its own certificate, or none.
func (b binding) with(request client.OpenAIEnable) (binding, error) {
	b.port = cmp.Or(request.Port, b.port)
	if request.Listen == "" {
		if request.TLSCert != "" || request.TLSKey != "" {
			return b, fault.New(http.StatusUnprocessableEntity, `a certificate goes with "listen"`)
		}
		return b, nil
	}
	address, err := settings.Parse("openai_listen", request.Listen)
	if err != nil {
		return b, fault.New(http.StatusUnprocessableEntity, "%w", err)
	}
	b.address, _ = address.(string)
	b.cert, b.key = request.TLSCert, request.TLSKey
	if b.address == "" && b.cert != "" {
		return b, fault.New(http.StatusUnprocessableEntity, "TLS is served only beyond loopback").Fix("give another address, or no certificate")
	}
	return b, nil
}

func (b binding) changes() settings.Changes {
	changes := settings.Changes{"openai_enabled": true, "openai_port": b.port}
	for name, text := range map[string]string{"openai_listen": b.address, "openai_tls_cert": b.cert, "openai_tls_key": b.key} {
		changes[name] = nil
		if text != "" {
			changes[name] = text
		}
	}
	return changes
}

func (b binding) status() client.OpenAIStatus {
	status := client.OpenAIStatus{Enabled: true, Port: b.port}
	if b.port == 0 {
		return status
	}
	status.BaseURL = loopback.URL(b.port) + "/v1"
	if b.address == "" {
		return status
	}
	beyond := net.JoinHostPort(b.address, strconv.Itoa(b.port))
	status.NetworkURL = "https://" + beyond + "/v1"
	if b.cert == "" {
		status.NetworkURL = "http://" + beyond + "/v1"
		status.Warning = "the port is open on " + beyond + " without TLS, so anyone on that network can read keys, prompts and answers"
	}
	return status
}

// loadTLS is nil if there is nothing to serve it on, or no certificate.
func (b binding) loadTLS() (*tls.Config, error) {
	if b.address == "" || (b.cert == "" && b.key == "") {
		return nil, nil
	}
	pair, err := tls.LoadX509KeyPair(b.cert, b.key)
	if err != nil {
		return nil, fault.New(http.StatusConflict, "cannot use the certificate %q with the key %q: %w", b.cert, b.key, err).
			Fix("give both as PEM files, with `gaiad openai enable --listen ADDRESS --tls-cert FILE --tls-key FILE`")
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// listeners are the sockets of one binding.
type listeners []net.Listener

func (l listeners) close() {
	for _, listener := range l {
		_ = listener.Close()
	}
}

// listen takes the binding's port, or chooses one if that is 0.
func (b binding) listen(secure *tls.Config) (listeners, error) {
	opened, err := b.listenOn(cmp.Or(b.port, firstOpenAIPort), secure)
	for next := firstOpenAIPort + 1; err != nil && b.port == 0 && next <= lastOpenAIPort; next++ {
		opened, err = b.listenOn(next, secure)
	}
	failure, ok := errors.AsType[*net.OpError](err)
	if !ok {
		return opened, err
	}
	remedy := "free that port and run `gaiad openai enable`, or choose another with `gaiad openai enable --port N`"
	if b.address != "" {
		remedy = "check that this machine has the address " + b.address + ", or give another with --listen; otherwise " + remedy
	}
	return nil, fault.New(http.StatusConflict, "cannot listen on %v: %w", failure.Addr, failure.Err).Fix("%s", remedy)
}

func (b binding) listenOn(port int, secure *tls.Config) (opened listeners, err error) {
	address, _ := netip.ParseAddr(b.address) // the settings have checked it
	if !address.IsUnspecified() {
		local, err := loopback.Listen(port)
		if err != nil {
			return nil, err
		}
		opened = append(opened, local)
	}
	if !address.IsValid() {
		return opened, nil
	}
	network := "tcp" // on which :: takes IPv4 too
	if address.Is4() {
		network = "tcp4"
	}
	beyond, err := new(net.ListenConfig).Listen(context.Background(), network, net.JoinHostPort(b.address, strconv.Itoa(port)))
	if err != nil {
		opened.close()
		return nil, err
	}
	if secure != nil {
		beyond = tlsBeyondLoopback{beyond, secure}
	}
	return append(opened, beyond), nil
}

// tlsBeyondLoopback is for a listener on every address, which takes this machine's own connections too.
type tlsBeyondLoopback struct {
	net.Listener
	config *tls.Config
}

func (l tlsBeyondLoopback) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil || loopback.IsHost(conn.LocalAddr().String()) {
		return conn, err
	}
	return tls.Server(conn, l.config), nil
}
