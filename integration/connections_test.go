package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/epoch"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

const (
	gmailScopes = `"https://www.googleapis.com/auth/gmail.modify","https://www.googleapis.com/auth/gmail.send"`
	graphScopes = `"https://graph.microsoft.com/Mail.ReadWrite","https://graph.microsoft.com/Mail.Send"`
	connections = "/daemon/v1/agents/email/connections/"

	googleGrant    = `"google": {"installed:email": [` + gmailScopes + `]}`
	microsoftGrant = `"microsoft": {"installed:email": [` + graphScopes + `]}`
	workGrant      = `"microsoft_work": {"installed:email": [` + graphScopes + `]}`
)

// tokenServer answers as Google's and Microsoft's token endpoints do. Only Microsoft rotates refresh tokens.
type tokenServer struct {
	mu       sync.Mutex
	lifetime int
	mood     string   // down, redirecting or revoked; empty for well
	asked    []string // each request's path and form
}

func (ts *tokenServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	_ = r.ParseForm()
	ts.asked = append(ts.asked, r.URL.Path+"?"+r.PostForm.Encode())
	google := r.URL.Path == "/token"
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	switch {
	case ts.mood == "down":
		panic(http.ErrAbortHandler)
	case ts.mood == "redirecting":
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	case ts.mood == "revoked" && google:
		w.WriteHeader(400)
		fmt.Fprint(w, `{"error": "invalid_grant", "error_description": "Token has been expired or revoked."}`)
	case ts.mood == "revoked":
		w.WriteHeader(400)
		fmt.Fprint(w, `{"error": "invalid_grant", "error_codes": [700082], "trace_id": "1", "correlation_id": "2",
			"error_description": "AADSTS700082: The refresh token has expired due to inactivity.\r\nTrace ID: 1\r\nCorrelation ID: 2"}`)
	case google:
		fmt.Fprintf(w, `{"access_token": "ACCESS-%d", "expires_in": %d, "scope": "openid", "token_type": "Bearer"}`, len(ts.asked), ts.lifetime)
	default:
		fmt.Fprintf(w, `{"token_type": "Bearer", "scope": "Mail.Send", "expires_in": %d, "ext_expires_in": %[1]d,
			"access_token": "ACCESS-%d", "refresh_token": "REFRESH-%[2]d-%s"}`, ts.lifetime, len(ts.asked), strings.Repeat("r", 1500))
	}
}

func (ts *tokenServer) set(mood string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.mood = mood
}

func (ts *tokenServer) requests() string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return strings.Join(ts.asked, "\n") + "\n"
}

// mailbox is a home with the email agent, a credential store and a token server. Google is connected.
type mailbox struct {
	*scratch
	email  *agent
	store  *secretService
	tokens *tokenServer
}

func newMailbox(t *testing.T, lifetime int) *mailbox {
	s := newScratch(t)
	m := &mailbox{scratch: s, store: s.privateKeyring(), email: s.installAgent("email"), tokens: &tokenServer{lifetime: lifetime}}
	server := httptest.NewServer(m.tokens)
	t.Cleanup(server.Close)
	s.setenv("GAIAD_GOOGLE_TOKEN_URL="+server.URL+"/token", "GAIAD_MICROSOFT_TOKEN_URL="+server.URL+"/{tenant}/oauth2/v2.0/token",
		"GAIA_MICROSOFT_CLIENT_ID=123456789")
	m.store.set("provider:google", `{"client_id": "123456789", "client_secret": "SECRET"}`)
	m.connect("google", gmailScopes+`,"openid"`)
	return m
}

// connect stores a connection as GAIA does. cbf43926 is the published CRC-32 of 123456789.
func (m *mailbox) connect(provider, scopes string) {
	m.store.set(provider+":default", `{"account_email": "a@example.com", "account_type": "personal", "client_id_hash": "cbf43926", `+
		`"connected_at": 1798170000.25, "refresh_token": "REFRESH-0", "scopes": [`+scopes+`]}`)
}

func (s *scratch) grant(grants ...string) {
	path := filepath.Join(s.paths.User, ".gaia", "connectors", "grants.json")
	testkit.Check(s.t, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(s.t, safefile.Write(path, []byte("{"+strings.Join(grants, ",")+"}")))
}

// lastCall is the latest that the agent was told about a provider.
func (m *mailbox) lastCall(provider string) (last agentscript.Request) {
	for _, request := range m.email.self().Seen {
		if request.Path == "/v1/connections/"+provider {
			last = request
		}
	}
	return last
}

func (m *mailbox) awaitCall(provider, method string) {
	m.t.Helper()
	testkit.Eventually(m.t, "the agent gets a "+method+" for "+provider, func() bool { return m.lastCall(provider).Method == method })
}

func (m *mailbox) wantNoLeak(replies string) {
	m.t.Helper()
	self, _ := json.Marshal(m.email.self())
	for _, secret := range []string{"REFRESH-", "=SECRET", `"SECRET`} {
		testkit.Equal(m.t, "the agent has seen "+secret, strings.Contains(string(self), secret), false)
	}
	for _, secret := range []string{"REFRESH-", "ACCESS-", "SECRET"} {
		testkit.Equal(m.t, "the log or a reply has "+secret, strings.Contains(m.log()+replies, secret), false)
	}
}

func TestConnectorTokensAreForwarded(t *testing.T) {
	t.Parallel()
	m := newMailbox(t, 3599)
	m.grant(googleGrant, workGrant)
	m.start()
	testkit.Equal(t, "requests before the agent runs", m.tokens.requests(), "\n")
	before := time.Now()
	m.email.ensure()

	pushed := reply{t: t, body: m.lastCall("google").Body}.wantFields("access_token", `"ACCESS-1"`, "scopes", "["+gmailScopes+"]")
	expiry := epoch.Time(parse[float64](t, pushed.field("expires_at"))).Add(-3599 * time.Second)
	testkit.Equal(t, "it expires 3599 s after it was asked for", expiry.After(before.Add(-time.Second)) && expiry.Before(time.Now()), true)
	all := m.call(http.MethodPost, connections+"forward", "").want(200).wantFields("agent_id", `"email"`, "errors", "[]",
		"forwarded", `[{"provider":"google","scopes":[`+gmailScopes+`],"expires_at":`+pushed.field("expires_at")+`,"forwarded":true}]`,
		"skipped", `[{"provider":"microsoft","reason":"not_granted"},{"provider":"microsoft_work","reason":"not_connected"}]`)
	m.call(http.MethodPost, connections+"microsoft/forward", "").want(403, "no grant")
	m.call(http.MethodPost, connections+"microsoft_work/forward", "").want(500, "not connected")

	m.call(http.MethodDelete, connections+"google", "").want(200).wantFields("provider", `"google"`, "withdrawn", "true")
	testkit.Equal(t, "the last call", m.lastCall("google").Method, "DELETE")
	one, err := m.client().ForwardToken(t.Context(), "email", "google")
	testkit.Check(t, err)
	testkit.Equal(t, "forwarded", one.Forwarded, true)

	m.kill(*m.email.entry().PID)
	testkit.Eventually(t, "the agent is back", func() bool { entry := m.email.entry(); return entry.Restarts == 1 && entry.PID != nil })
	testkit.Contains(t, m.lastCall("google").Body, "ACCESS-1")
	testkit.Equal(t, "requests", m.tokens.requests(), "/token?client_id=123456789&client_secret=SECRET&grant_type=refresh_token&refresh_token=REFRESH-0\n")

	m.grant()
	m.awaitCall("google", "DELETE")
	m.wantNoLeak(all.body)
}

func TestConnectorTokensAreRotatedAndRevoked(t *testing.T) {
	t.Parallel()
	m := newMailbox(t, 40) // due after 5 s
	m.setenv("GAIA_DAEMON_FORWARD_REFRESH_INTERVAL=0.5")
	m.connect("microsoft", graphScopes)
	m.grant(microsoftGrant)
	m.start()
	m.email.ensure()
	testkit.Contains(t, m.tokens.requests(), "/consumers/oauth2/v2.0/token?client_id=123456789&grant_type=refresh_token&refresh_token=REFRESH-0\n")
	testkit.Eventually(t, "the rotated token is used", func() bool { return strings.Contains(m.tokens.requests(), "refresh_token=REFRESH-1-rrr") })

	m.grant(microsoftGrant, googleGrant)
	m.awaitCall("google", "POST")
	m.store.runPython("", "keyring.delete_password(*item)", "google:default")
	m.awaitCall("google", "DELETE")

	m.tokens.set("down")
	testkit.Eventually(t, "a renewal fails", func() bool { return strings.Contains(m.log(), "cannot reach microsoft") })
	stored := reply{t: t, body: m.store.get("microsoft:default#0") + m.store.get("microsoft:default#1")}
	stored.wantFields("account_type", `"personal"`, "connected_at", "1798170000.25", "scopes", "["+graphScopes+"]")
	testkit.Contains(t, stored.field("refresh_token"), strings.Repeat("r", 1500))

	m.tokens.set("revoked")
	testkit.Eventually(t, "the connection is deleted", func() bool { return strings.Contains(m.log(), "connection.deleted") })
	m.awaitCall("microsoft", "DELETE")
	testkit.Equal(t, "what is stored", m.store.get("microsoft:default")+m.store.get("microsoft:default#0"), "")
	testkit.Contains(t, m.log(), "AADSTS700082")
	m.wantNoLeak("")
}

func TestConnectorFaultsDoNotFailTheStart(t *testing.T) {
	t.Parallel()
	m := newMailbox(t, 3599)
	m.grant(googleGrant)
	m.tokens.set("redirecting")
	m.start()
	m.email.ensure()
	all := m.call(http.MethodPost, connections+"forward", "").want(200, `"errors":[{"provider":"google","error":"google answered 307`)
	m.call(http.MethodPost, connections+"google/forward", "").want(500, "307")
	testkit.Equal(t, "the redirect was followed", strings.Contains(m.tokens.requests(), "/elsewhere"), false)
	testkit.Contains(t, m.store.get("google:default"), "REFRESH-0")

	m.tokens.set("revoked")
	testkit.Eventually(t, "the connection is deleted", func() bool {
		return strings.Contains(m.call(http.MethodPost, connections+"forward", "").body, "not_connected")
	})
	testkit.Contains(t, m.log(), "Token has been expired or revoked")
	m.wantNoLeak(all.body)
}

func TestConnectorGrantsStayInTheirHome(t *testing.T) {
	t.Parallel()
	m := newMailbox(t, 3599)
	m.grant(googleGrant)
	m.setenv("GAIA_HOME=" + filepath.Join(m.dir, "scratch"))
	m.email = m.installAgent("email")
	m.start()
	m.email.ensure()
	m.call(http.MethodPost, connections+"google/forward", "").want(403, "a link to")
	testkit.Equal(t, "requests", m.tokens.requests(), "\n")
	testkit.Contains(t, m.log(), "no grants of its own")

	testkit.Check(t, os.Symlink(filepath.Join(m.paths.User, ".gaia", "connectors"), filepath.Join(m.paths.Root, "connectors")))
	m.awaitCall("google", "POST")
}

func TestConnectorRoutesRefuse(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	email, gaia := s.installAgent("email"), s.installAgent("gaia")
	s.setenv("GAIA_DAEMON_FORWARD_REFRESH_INTERVAL=0")
	s.fails(1, []string{"start"}, "GAIA_DAEMON_FORWARD_REFRESH_INTERVAL")
	s.setenv("GAIA_DAEMON_FORWARD_REFRESH_INTERVAL=")
	record := s.start()
	for path, method := range map[string]string{"forward": "POST", "google/forward": "POST", "google": "DELETE"} {
		send(t, newRequest(t, method, record.URL()+connections+path, "", "")).want(401)
		s.call(method, "/host/v1/agents/nobody/connections/"+path, "").want(404, "no agent")
		s.call(method, connections+path, "").want(503, "no running sidecar")
	}
	gaia.ensure()
	s.call(http.MethodPost, "/daemon/v1/agents/gaia/connections/forward", "").want(403)
	s.call(http.MethodPost, "/daemon/v1/agents/gaia/connections/google/forward", "").want(403)
	email.ensure()
	s.call(http.MethodPost, connections+"yahoo/forward", "").want(403, "yahoo")

	s.grant(googleGrant)
	s.call(http.MethodPost, connections+"google/forward", "").want(500, "credential store")
	s.grant("oops")
	all, err := s.client().ForwardTokens(t.Context(), "email")
	testkit.Check(t, err)
	testkit.Equal(t, "errors", len(all.Errors), 3)
	s.call(http.MethodPost, connections+"google/forward", "").want(500, "grants.json, line 1")
	withdrawn, err := s.client().WithdrawToken(t.Context(), "email", "google")
	testkit.Check(t, err)
	testkit.Equal(t, "withdrawn", withdrawn.Withdrawn, true)
}

func TestConnectorRoutesGiveUpOnASilentAgent(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	email := s.installAgent("email")
	s.start()
	thaw := freeze(t, s.process(*email.ensure().PID))
	defer thaw()
	s.call(http.MethodPost, connections+"forward", "").want(503, "health check")
}
