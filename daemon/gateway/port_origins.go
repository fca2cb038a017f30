package gateway

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
)

const (
	refusalShownFor   = 10 * time.Minute
	refusalEventEvery = 10 * time.Second // any web page can cause one
)

// containerHosts are the names under which Docker and Podman offer this machine to a container.
var containerHosts = []string{"host.docker.internal", "host.containers.internal"}

func beyondLoopback(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return ok && local.IP != nil && !local.IP.IsLoopback()
}

// checkHost guards against DNS rebinding, which needs a name, and which a certificate rules out.
func (p *Port) checkHost(r *http.Request) error {
	if loopback.IsHost(r.Host) || r.TLS != nil {
		return nil
	}
	host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
	if _, err := netip.ParseAddr(host); (err == nil && beyondLoopback(r)) || slices.Contains(containerHosts, host) {
		return nil
	}
	saved, err := p.settings.Get()
	if err != nil {
		return fault.New(http.StatusBadRequest,
			"the Host header does not name this machine, and the settings that list other names are faulty: %w", err)
	}
	if (site{"openai_hosts", host}).isListed(saved) {
		return nil
	}
	p.noteRefused(site{"openai_hosts", host}, saved)
	return fault.New(http.StatusBadRequest, "the Host header %q does not name this machine", plain.Cut(host, 200)).
		Fix("connect to %s, or add the name with `gaiad config set openai_hosts LIST`", loopback.Host)
}

// checkOrigin refuses a request from an unlisted page, and answers a browser's preflight.
func (p *Port) checkOrigin(w http.ResponseWriter, r *http.Request) (answered bool, err error) {
	if len(r.Header["Origin"]) == 0 {
		return false, nil
	}
	origin := r.Header.Get("Origin")
	saved, err := p.settings.Get()
	if err != nil {
		return false, fault.New(http.StatusForbidden, "no web page may call while the settings are faulty: %w", err)
	}
	if page := (site{"openai_origins", strings.ToLower(origin)}); !page.isListed(saved) {
		p.noteRefused(page, saved)
		return false, coded("origin_not_allowed", fault.New(http.StatusForbidden, "the web origin %q may not call gaiad", plain.Cut(origin, 200)).
			Fix("add it with `gaiad config set openai_origins LIST`"))
	}
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Retry-After")
	header.Set("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false, nil
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST")
	header["Access-Control-Allow-Headers"] = r.Header["Access-Control-Request-Headers"] // each SDK adds its own
	header.Set("Access-Control-Allow-Private-Network", "true")
	header.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true, nil
}

// site is an origin or a host name, with the setting that would have to list it.
type site struct{ setting, name string }

func (s site) list(saved settings.Settings) []string {
	if s.setting == "openai_hosts" {
		return saved.OpenAIHosts
	}
	return saved.OpenAIOrigins
}

func (s site) isListed(saved settings.Settings) bool {
	scheme, _, _ := strings.Cut(s.name, "://")
	return slices.Contains(s.list(saved), s.name) || slices.Contains(s.list(saved), scheme+"://*")
}

var harmless = regexp.MustCompile(`^[a-z0-9_.:/\[\]-]{1,200}$`)

// refusal is for this machine's user, who alone is shown the list. A caller chooses the name, so an odd one stays out of the command.
func (s site) refusal(saved settings.Settings) error {
	what, list := "from the web origin", "LIST"
	if s.setting == "openai_hosts" {
		what = "for the host name"
	}
	if harmless.MatchString(s.name) {
		list = remedy.Quote(strings.Join(append(slices.Clone(s.list(saved)), s.name), ","))
	}
	return fault.Errorf("the OpenAI port refused a request %s %q", what, plain.Cut(s.name, 200)).
		Fix("only if that is an app of yours, run `gaiad config set %s %s`", s.setting, list)
}

// lastRefusal is the latest site that was refused.
type lastRefusal struct {
	mu                sync.Mutex
	latest, announced site
	at, announcedAt   time.Time
}

func (p *Port) noteRefused(s site, saved settings.Settings) {
	last := &p.refused
	last.mu.Lock()
	defer last.mu.Unlock()
	last.latest, last.at = s, time.Now()
	if since := time.Since(last.announcedAt); since >= refusalShownFor || (since >= refusalEventEvery && s != last.announced) {
		last.announced, last.announcedAt = s, last.at
		p.Events.Warn("openai.refused", "", "%v", s.refusal(saved))
	}
}
