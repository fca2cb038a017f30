package integration

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const dashboardRoute = "/host/v1/dashboard"

func (s *scratch) dashboardLink() string {
	s.t.Helper()
	return strings.TrimSuffix(s.must("dashboard"), "\n")
}

// callWith is call with another credential than the daemon token. route is as in "GET /path".
func (s *scratch) callWith(credential, route string, header ...string) reply {
	s.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := newRequest(s.t, method, s.record().URL()+path, credential, "")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return send(s.t, request)
}

// dashboardSession signs in as the page does.
func (s *scratch) dashboardSession() string {
	s.t.Helper()
	_, link, _ := strings.Cut(s.dashboardLink(), "#")
	return parse[string](s.t, s.callWith(link, "POST "+dashboardRoute+"/session").want(200).field("session"))
}

func TestDashboardLinkWorksOnce(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	record := s.start()
	printed := s.run("dashboard")
	testkit.Contains(t, printed.stderr, "works once, within 5 minutes")
	link, err := url.Parse(strings.TrimSuffix(printed.stdout, "\n"))
	testkit.Check(t, err)
	testkit.Equal(t, "the link", link.String(), record.URL()+dashboardRoute+"#"+link.Fragment)
	testkit.Equal(t, "it has the daemon token", strings.Contains(printed.stdout, record.Token), false)

	const signIn, state = "POST " + dashboardRoute + "/session", "GET " + dashboardRoute + "/state"
	s.callWith(link.Fragment, state).want(401)
	s.callWith(link.Fragment, "GET /host/v1/ps").want(401)
	s.callWith(link.Fragment, signIn, "Origin", "http://127.0.0.1:1").want(403) // which does not spend it
	statuses := make(chan int)
	for range 8 {
		request := newRequest(t, "POST", record.URL()+dashboardRoute+"/session", link.Fragment, "")
		go func() { statuses <- openAIApp{s: s}.attempt(request).status }()
	}
	counts := map[int]int{}
	for range 8 {
		counts[<-statuses]++
	}
	testkit.Equal(t, "sign-ins and refusals", [2]int{counts[200], counts[401]}, [2]int{1, 7})
	s.callWith(link.Fragment, signIn).want(401, "has been used", "gaiad dashboard")

	session := s.dashboardSession()
	if logged := s.log() + s.must("events"); strings.Contains(logged, link.Fragment) || strings.Contains(logged, session) {
		t.Errorf("a secret is in:\n%s", logged)
	}
	_, unused, _ := strings.Cut(parse[client.DashboardLink](t, s.must("dashboard", "--json")).URL, "#")
	s.must("restart")
	s.callWith(unused, signIn).want(401)
	s.callWith(session, state).want(401, "gaiad dashboard")
}

func TestDashboardSessionOpensOnlyWhatThePageNeeds(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server, email := s.installLemonade(pinnedLemonade).set(script.Behaviour{}), s.installAgent("email")
	app := s.enableOpenAI()
	app.chat().want(200)
	session := s.dashboardSession()

	var shown strings.Builder
	for _, route := range []string{
		"POST /agents/email/restart", "GET /state", "GET /log", "GET /log?of=lemonade", "GET /log?of=agent:email", "POST /unload",
	} {
		route = strings.Replace(route, " ", " "+dashboardRoute, 1)
		s.callWith("", route).want(401)
		s.callWith(session, route, "Origin", "http://localhost:1").want(403)
		s.callWith(session, route, "Sec-Fetch-Site", "same-site").want(403)
		got := s.callWith(session, route).want(200)
		testkit.Equal(t, "Cache-Control", got.header.Get("Cache-Control"), "no-store")
		shown.WriteString(got.body)
	}
	for _, token := range []string{s.record().Token, email.ensure().Token, server.endpoint().Key, app.key} {
		testkit.Equal(t, "the page is given a secret", strings.Contains(shown.String(), token), false)
	}

	for _, route := range []string{
		"GET /host/v1/status", "GET /host/v1/ps", "GET /host/v1/events", "GET /host/v1/metrics", "GET /host/v1/schedules",
		"POST /host/v1/shutdown", "POST /host/v1/models/lease", "POST /daemon/v1/agents/email/ensure", "POST /daemon/v1/lemonade/ensure",
		"POST /v1/email/query", "POST " + dashboardRoute + "/links", "POST " + dashboardRoute + "/session",
	} {
		testkit.Equal(t, route, s.callWith(session, route).status, http.StatusUnauthorized)
	}
	openAIApp{s, app.url, session}.get("/v1/models").want(401)
	s.callWith(session, "GET "+dashboardRoute+"/log?of=instance.json").want(422, "daemon, lemonade or agent:ID")
	testkit.Equal(t, "an id that is a path is refused", s.callWith(session, "GET "+dashboardRoute+"/log?of=agent:../..").status/100, 4)

	// The stand-in prints its token as it fails.
	email.set(agentscript.Behaviour{ExitAtStart: "my token is"})
	s.callWith(session, "POST "+dashboardRoute+"/agents/email/restart").want(502, "my token is [token]")
	s.callWith(session, "GET "+dashboardRoute+"/log?of=agent:email").want(200, "my token is [hidden]")
	s.callWith(session, "GET "+dashboardRoute+"/state").want(200, "my token is [token]")

	page := s.callWith("", "GET "+dashboardRoute).want(200, "<title>gaiad</title>")
	testkit.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
}
