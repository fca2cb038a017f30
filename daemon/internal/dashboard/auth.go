package dashboard

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/secret"
)

// The dashboard uses no cookie, as browsers share those among all ports of a host. The page trades its link
// for a session, keeps that in the storage of its origin, which includes the port, and sends it as a header.
const (
	LinkLife    = 5 * time.Minute
	sessionLife = 24 * time.Hour // since it was last used
	maxPasses   = 32             // of each kind; one more ends the oldest
)

// passes are short-lived secrets, kept in memory only.
type passes struct {
	life time.Duration

	mu     sync.Mutex
	issued []pass // the next to expire first
}

type pass struct {
	secret  string
	expires time.Time // by the wall clock, which runs on through a suspend
}

func (p *passes) issue() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	token := secret.New()
	p.addLocked(token)
	return token
}

func (p *passes) addLocked(token string) {
	p.issued = append(p.issued[max(0, len(p.issued)+1-maxPasses):], pass{token, time.Now().Round(0).Add(p.life)})
}

// admit reports whether token is good. That spends it, unless it is renewed.
func (p *passes) admit(token string, renew bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.issued, func(candidate pass) bool { return secret.Equal(token, candidate.secret) })
	if i < 0 || !time.Now().Before(p.issued[i].expires) {
		return false
	}
	p.issued = slices.Delete(p.issued, i, i+1)
	if renew {
		p.addLocked(token)
	}
	return true
}

// Access knows the links and sessions that have been given out. It is safe for concurrent use.
type Access struct{ links, sessions passes }

// NewAccess admits nobody yet.
func NewAccess() *Access {
	return &Access{links: passes{life: LinkLife}, sessions: passes{life: sessionLife}}
}

// NewLink returns the secret of a link, which works once.
func (a *Access) NewLink() string { return a.links.issue() }

// NewSession returns what a page gets for its link.
func (a *Access) NewSession() string { return a.sessions.issue() }

// CheckLink spends the link that a request carries.
func (a *Access) CheckLink(r *http.Request) error {
	return checkPass(r, &a.links, false, "this link has been used or has expired")
}

// CheckSession renews the session that a request carries.
func (a *Access) CheckSession(r *http.Request) error {
	return checkPass(r, &a.sessions, true, "this page is not signed in")
}

// checkPass is stricter about the origin than loopback.Check, which lets in the pages of other local servers.
func checkPass(r *http.Request, among *passes, renew bool, refusal string) error {
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	if (origin != "" && origin != "http://"+r.Host) || (site != "" && site != "same-origin") {
		return fault.New(http.StatusForbidden, "only the dashboard's own page may call this").Fix("open it with `gaiad dashboard`")
	}
	if !among.admit(secret.Bearer(r), renew) {
		return fault.New(http.StatusUnauthorized, "%s", refusal).Fix("run `gaiad dashboard` for a new link")
	}
	return nil
}
