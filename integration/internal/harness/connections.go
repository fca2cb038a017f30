package harness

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

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

const (
	GmailScopes = `"https://www.googleapis.com/auth/gmail.modify","https://www.googleapis.com/auth/gmail.send"`
	GraphScopes = `"https://graph.microsoft.com/Mail.ReadWrite","https://graph.microsoft.com/Mail.Send"`
	Connections = "/daemon/v1/agents/email/connections/"

	GoogleGrant    = `"google": {"installed:email": [` + GmailScopes + `]}`
	MicrosoftGrant = `"microsoft": {"installed:email": [` + GraphScopes + `]}`
	WorkGrant      = `"microsoft_work": {"installed:email": [` + GraphScopes + `]}`
)

// TokenServer answers as Google's and Microsoft's token endpoints do. Only Microsoft rotates refresh tokens.
type TokenServer struct {
	mu       sync.Mutex
	lifetime int
	mood     string   // down, redirecting or revoked; empty for well
	asked    []string // each request's path and form
}

func (ts *TokenServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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

func (ts *TokenServer) Set(mood string) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.mood = mood
}

func (ts *TokenServer) Requests() string {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return strings.Join(ts.asked, "\n") + "\n"
}

// Mailbox is a home with the email agent, a credential store and a token server. Google is connected.
type Mailbox struct {
	*Scratch
	Email  *Agent
	Store  *SecretService
	Tokens *TokenServer
}

func NewMailbox(t *testing.T, lifetime int) *Mailbox {
	s := NewScratch(t)
	m := &Mailbox{Scratch: s, Store: s.PrivateKeyring(), Email: s.InstallAgent("email"), Tokens: &TokenServer{lifetime: lifetime}}
	server := httptest.NewServer(m.Tokens)
	t.Cleanup(server.Close)
	s.Setenv("GAIAD_GOOGLE_TOKEN_URL="+server.URL+"/token", "GAIAD_MICROSOFT_TOKEN_URL="+server.URL+"/{tenant}/oauth2/v2.0/token",
		"GAIA_MICROSOFT_CLIENT_ID=123456789")
	m.Store.Set("provider:google", `{"client_id": "123456789", "client_secret": "SECRET"}`)
	m.Connect("google", GmailScopes+`,"openid"`)
	return m
}

// Connect stores a connection as GAIA does. cbf43926 is the published CRC-32 of 123456789.
func (m *Mailbox) Connect(provider, scopes string) {
	m.Store.Set(provider+":default", `{"account_email": "a@example.com", "account_type": "personal", "client_id_hash": "cbf43926", `+
		`"connected_at": 1798170000.25, "refresh_token": "REFRESH-0", "scopes": [`+scopes+`]}`)
}

func (s *Scratch) Grant(grants ...string) {
	path := filepath.Join(s.Paths.User, ".gaia", "connectors", "grants.json")
	testkit.Check(s.T, os.MkdirAll(filepath.Dir(path), 0o700))
	testkit.Check(s.T, safefile.Write(path, []byte("{"+strings.Join(grants, ",")+"}")))
}

// LastCall is the latest that the agent was told about a provider.
func (m *Mailbox) LastCall(provider string) (last agentscript.Request) {
	for _, request := range m.Email.Self().Seen {
		if request.Path == "/v1/connections/"+provider {
			last = request
		}
	}
	return last
}

func (m *Mailbox) AwaitCall(provider, method string) {
	m.T.Helper()
	testkit.Eventually(m.T, "the agent gets a "+method+" for "+provider, func() bool { return m.LastCall(provider).Method == method })
}

func (m *Mailbox) WantNoLeak(replies string) {
	m.T.Helper()
	self, _ := json.Marshal(m.Email.Self())
	for _, secret := range []string{"REFRESH-", "=SECRET", `"SECRET`} {
		testkit.Equal(m.T, "the agent has seen "+secret, strings.Contains(string(self), secret), false)
	}
	for _, secret := range []string{"REFRESH-", "ACCESS-", "SECRET"} {
		testkit.Equal(m.T, "the log or a reply has "+secret, strings.Contains(m.Log()+replies, secret), false)
	}
}
