package outbound

import (
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpproxy"

	"gaiad/internal/loopback"
)

// systemMaxAge is how long the system's settings are reused. They change with the network that a laptop joins.
const systemMaxAge = 30 * time.Second

var system = &systemCache{read: readSystem}

func proxyFor(request *http.Request) (*url.URL, error) {
	return choose(request.URL, *httpproxy.FromEnvironment(), system.get)
}

// choose prefers the variables to the system's settings, as Python does. NO_PROXY applies to both.
func choose(target *url.URL, config httpproxy.Config, system func() systemProxy) (*url.URL, error) {
	address, _ := netip.ParseAddr(target.Hostname())
	if loopback.IsHost(target.Host) || address.IsUnspecified() {
		return nil, nil
	}
	if config.HTTPProxy == "" && config.HTTPSProxy == "" {
		if settings := system(); !settings.bypasses(target.Hostname()) {
			config.HTTPProxy, config.HTTPSProxy = settings.http, settings.https
		}
	}
	return config.ProxyFunc()(target)
}

type systemCache struct {
	read func() systemProxy

	mu       sync.Mutex // guards the rest
	settings systemProxy
	expires  time.Time
}

func (c *systemCache) get() systemProxy {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := time.Now(); !now.Before(c.expires) {
		c.settings, c.expires = c.read(), now.Add(systemMaxAge)
	}
	return c.settings
}
