package agents

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/clock"
	"gaiad/internal/testkit"
)

func TestConnectorTokensAreForwarded(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	m := harness.NewMailbox(t, 3599)
	m.Grant(harness.GoogleGrant, harness.WorkGrant)
	m.Start()
	testkit.Equal(t, "requests before the agent runs", m.Tokens.Requests(), "\n")
	before := time.Now()
	m.Email.Ensure()

	pushed := harness.Reply{T: t, Body: m.LastCall("google").Body}.WantFields("access_token", `"ACCESS-1"`, "scopes", "["+harness.GmailScopes+"]")
	expiry := clock.Time(harness.Parse[float64](t, pushed.Field("expires_at"))).Add(-3599 * time.Second)
	testkit.Equal(t, "it expires 3599 s after it was asked for", expiry.After(before.Add(-time.Second)) && expiry.Before(time.Now()), true)
	all := m.Call(http.MethodPost, harness.Connections+"forward", "").Want(200).WantFields("agent_id", `"email"`, "errors", "[]",
		"forwarded", `[{"provider":"google","scopes":[`+harness.GmailScopes+`],"expires_at":`+pushed.Field("expires_at")+`,"forwarded":true}]`,
		"skipped", `[{"provider":"microsoft","reason":"not_granted"},{"provider":"microsoft_work","reason":"not_connected"}]`)
	m.Call(http.MethodPost, harness.Connections+"microsoft/forward", "").Want(403, "no grant")
	m.Call(http.MethodPost, harness.Connections+"microsoft_work/forward", "").Want(500, "not connected")

	m.Call(http.MethodDelete, harness.Connections+"google", "").Want(200).WantFields("provider", `"google"`, "withdrawn", "true")
	testkit.Equal(t, "the last call", m.LastCall("google").Method, "DELETE")
	one := harness.Parse[client.ForwardedToken](t, m.Call(http.MethodPost, harness.Connections+"google/forward", "").Want(200).Body)
	testkit.Equal(t, "forwarded", one.Forwarded, true)

	m.Kill(*m.Email.Entry().PID)
	testkit.Eventually(t, "the agent is back", func() bool { entry := m.Email.Entry(); return entry.Restarts == 1 && entry.PID != nil })
	testkit.Contains(t, m.LastCall("google").Body, "ACCESS-1")
	testkit.Equal(t, "requests", m.Tokens.Requests(), "/token?client_id=123456789&client_secret=SECRET&grant_type=refresh_token&refresh_token=REFRESH-0\n")

	m.Grant()
	m.AwaitCall("google", "DELETE")
	m.WantNoLeak(all.Body)
}

func TestConnectorTokensAreRotatedAndRevoked(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	m := harness.NewMailbox(t, 40) // due after 5 s
	m.Setenv("GAIA_DAEMON_FORWARD_REFRESH_INTERVAL=0.5")
	m.Connect("microsoft", harness.GraphScopes)
	m.Grant(harness.MicrosoftGrant)
	m.Start()
	m.Email.Ensure()
	testkit.Contains(t, m.Tokens.Requests(), "/consumers/oauth2/v2.0/token?client_id=123456789&grant_type=refresh_token&refresh_token=REFRESH-0\n")
	testkit.Eventually(t, "the rotated token is used", func() bool { return strings.Contains(m.Tokens.Requests(), "refresh_token=REFRESH-1-rrr") })

	m.Grant(harness.MicrosoftGrant, harness.GoogleGrant)
	m.AwaitCall("google", "POST")
	m.Store.RunPython("", "keyring.delete_password(*item)", "google:default")
	m.AwaitCall("google", "DELETE")

	m.Tokens.Set("down")
	m.AwaitLog("cannot reach microsoft")
	stored := harness.Reply{T: t, Body: m.Store.Get("microsoft:default#0") + m.Store.Get("microsoft:default#1")}
	stored.WantFields("account_type", `"personal"`, "connected_at", "1798170000.25", "scopes", "["+harness.GraphScopes+"]")
	testkit.Contains(t, stored.Field("refresh_token"), strings.Repeat("r", 1500))

	m.Tokens.Set("revoked")
	testkit.Eventually(t, "the refusal is reported", func() bool {
		return regexp.MustCompile(`connection\.failed.*AADSTS700082`).MatchString(m.Log())
	})
	m.AwaitCall("microsoft", "DELETE")
	testkit.Contains(t, m.Store.Get("microsoft:default#0"), "REFRESH-") // Conditional Access gives the same refusal, and may pass
	m.WantNoLeak("")
}

func TestConnectorFaultsDoNotFailTheStart(t *testing.T) {
	t.Parallel()
	m := harness.NewMailbox(t, 3599)
	m.Grant(harness.GoogleGrant)
	m.Tokens.Set("redirecting")
	m.Start()
	m.Email.Ensure()
	all := m.Call(http.MethodPost, harness.Connections+"forward", "").Want(200, `"errors":[{"provider":"google","error":"google answered 307`)
	m.Call(http.MethodPost, harness.Connections+"google/forward", "").Want(500, "307")
	testkit.Equal(t, "the redirect was followed", strings.Contains(m.Tokens.Requests(), "/elsewhere"), false)
	testkit.Contains(t, m.Store.Get("google:default"), "REFRESH-0")

	m.Tokens.Set("revoked")
	testkit.Eventually(t, "the connection is deleted", func() bool {
		return strings.Contains(m.Call(http.MethodPost, harness.Connections+"forward", "").Body, "not_connected")
	})
	m.AwaitLog("Token has been expired or revoked")
	m.WantNoLeak(all.Body)
}

func TestConnectorGrantsStayInTheirHome(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	m := harness.NewMailbox(t, 3599)
	m.Grant(harness.GoogleGrant)
	m.Setenv("GAIA_HOME=" + filepath.Join(m.Dir, "scratch"))
	m.Email = m.InstallAgent("email")
	m.Start()
	m.Email.Ensure()
	m.Call(http.MethodPost, harness.Connections+"google/forward", "").Want(403, "a link to")
	testkit.Equal(t, "requests", m.Tokens.Requests(), "\n")
	m.AwaitLog("no grants of its own")

	testkit.Check(t, os.Symlink(filepath.Join(m.Paths.User, ".gaia", "connectors"), filepath.Join(m.Paths.Root, "connectors")))
	m.AwaitCall("google", "POST")
}

func TestConnectorRoutesRefuse(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	email, gaia := s.InstallAgent("email"), s.InstallAgent("gaia")
	s.Setenv("GAIA_DAEMON_FORWARD_REFRESH_INTERVAL=0")
	s.Fails(1, []string{"start"}, "GAIA_DAEMON_FORWARD_REFRESH_INTERVAL")
	s.Setenv("GAIA_DAEMON_FORWARD_REFRESH_INTERVAL=")
	record := s.Start()
	for path, method := range map[string]string{"forward": "POST", "google/forward": "POST", "google": "DELETE"} {
		harness.Send(t, harness.NewRequest(t, method, record.URL()+harness.Connections+path, "", "")).Want(401)
		s.Call(method, "/host/v1/agents/nobody/connections/"+path, "").Want(404, "no agent")
		s.Call(method, harness.Connections+path, "").Want(503, "no running sidecar")
	}
	gaia.Ensure()
	s.Call(http.MethodPost, "/daemon/v1/agents/gaia/connections/forward", "").Want(403)
	s.Call(http.MethodPost, "/daemon/v1/agents/gaia/connections/google/forward", "").Want(403)
	email.Ensure()
	s.Call(http.MethodPost, harness.Connections+"yahoo/forward", "").Want(403, "yahoo")

	s.Grant(harness.GoogleGrant)
	s.Call(http.MethodPost, harness.Connections+"google/forward", "").Want(500, "credential store")
	s.Grant("oops")
	all := harness.Parse[client.ForwardedTokens](t, s.Call(http.MethodPost, harness.Connections+"forward", "").Want(200).Body)
	testkit.Equal(t, "errors", len(all.Errors), 3)
	s.Call(http.MethodPost, harness.Connections+"google/forward", "").Want(500, "grants.json, line 1")
	s.Call(http.MethodDelete, harness.Connections+"google", "").Want(200).WantFields("withdrawn", "true")
}

func TestConnectorRoutesGiveUpOnASilentAgent(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	email := s.InstallAgent("email")
	s.Start()
	thaw := harness.Freeze(t, s.Process(*email.Ensure().PID))
	defer thaw()
	s.Call(http.MethodPost, harness.Connections+"forward", "").Want(503, "health check")
}
