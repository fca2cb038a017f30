package dashboard

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// callWith is call with another credential than the daemon token. route is as in "GET /path".
func callWith(s *harness.Scratch, credential, route string, header ...string) harness.Reply {
	s.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := harness.NewRequest(s.T, method, s.Record().URL()+path, credential, "")
	for i := 0; i < len(header); i += 2 {
		request.Header.Set(header[i], header[i+1])
	}
	return harness.Send(s.T, request)
}

// dashboardSession signs in as the page does.
func dashboardSession(s *harness.Scratch) string {
	s.T.Helper()
	_, link, _ := strings.Cut(s.DashboardLink(), "#")
	return harness.Parse[string](s.T, callWith(s, link, "POST "+harness.DashboardRoute+"/session").Want(200).Field("session"))
}

func TestDashboardLinkWorksOnce(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	record := s.Start()
	printed := s.Run("dashboard")
	testkit.Contains(t, printed.Stderr, "works once, within 5 minutes")
	link, err := url.Parse(strings.TrimSuffix(printed.Stdout, "\n"))
	testkit.Check(t, err)
	testkit.Equal(t, "the link", link.String(), record.URL()+harness.DashboardRoute+"#"+link.Fragment)
	testkit.Equal(t, "it has the daemon token", strings.Contains(printed.Stdout, record.Token), false)

	const signIn, state = "POST " + harness.DashboardRoute + "/session", "GET " + harness.DashboardRoute + "/state"
	callWith(s, link.Fragment, state).Want(401)
	callWith(s, link.Fragment, "GET /host/v1/ps").Want(401)
	callWith(s, link.Fragment, signIn, "Origin", "http://127.0.0.1:1").Want(403) // which does not spend it
	statuses := make(chan int)
	for range 8 {
		request := harness.NewRequest(t, "POST", record.URL()+harness.DashboardRoute+"/session", link.Fragment, "")
		go func() { statuses <- harness.OpenAIApp{S: s}.Attempt(request).Status }()
	}
	counts := map[int]int{}
	for range 8 {
		counts[<-statuses]++
	}
	testkit.Equal(t, "sign-ins and refusals", [2]int{counts[200], counts[401]}, [2]int{1, 7})
	callWith(s, link.Fragment, signIn).Want(401, "has been used", "gaiad dashboard")

	session := dashboardSession(s)
	if logged := s.Log() + s.Must("events"); strings.Contains(logged, link.Fragment) || strings.Contains(logged, session) {
		t.Errorf("a secret is in:\n%s", logged)
	}
	_, unused, _ := strings.Cut(harness.Parse[client.DashboardLink](t, s.Must("dashboard", "--json")).URL, "#")
	s.Must("restart")
	callWith(s, unused, signIn).Want(401)
	callWith(s, session, state).Want(401, "gaiad dashboard")
}

func TestDashboardSessionOpensOnlyWhatThePageNeeds(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, email := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{}), s.InstallAgent("email")
	app := s.EnableOpenAI()
	app.Chat().Want(200)
	session := dashboardSession(s)

	var shown strings.Builder
	for _, route := range []string{
		"POST /agents/email/restart", "GET /state", "GET /log", "GET /log?of=lemonade", "GET /log?of=agent:email", "POST /unload",
	} {
		route = strings.Replace(route, " ", " "+harness.DashboardRoute, 1)
		callWith(s, "", route).Want(401)
		callWith(s, session, route, "Origin", "http://localhost:1").Want(403)
		callWith(s, session, route, "Sec-Fetch-Site", "same-site").Want(403)
		got := callWith(s, session, route).Want(200)
		testkit.Equal(t, "Cache-Control", got.Header.Get("Cache-Control"), "no-store")
		shown.WriteString(got.Body)
	}
	s.Must(harness.ScheduleArgs("..", "--prompt", "a private prompt")...)
	s.Must("schedule", "run", "..")
	post := func(credential, route, body string) harness.Reply {
		return harness.Send(t, harness.NewRequest(t, "POST", s.Record().URL()+harness.DashboardRoute+route, credential, body))
	}
	for _, call := range [][2]string{
		{"/models/load", "tiny-a"}, {"/models/keep", "tiny-a"}, {"/models/unload", "tiny-a"}, {"/schedules/pause", ".."}, {"/schedules/resume", ".."}, {"/schedules/run", ".."},
	} {
		body := `{"name":"` + call[1] + `"}`
		post("", call[0], body).Want(401)
		post(session, call[0], `{}`).Want(422, "name")
		shown.WriteString(post(session, call[0], body).Want(200).Body)
	}
	post(session, "/models/load", `{"name":"Qwen3-0.6B-GGUF"}`).Want(409, "not downloaded")
	shown.WriteString(callWith(s, session, "GET "+harness.DashboardRoute+"/state").Want(200, `"outcome":"ok"`).Body)
	testkit.Equal(t, "the page is given a prompt", strings.Contains(shown.String(), "a private prompt"), false)
	for _, token := range []string{s.Record().Token, email.Ensure().Token, server.Endpoint().Key, app.Key} {
		testkit.Equal(t, "the page is given a secret", strings.Contains(shown.String(), token), false)
	}

	for _, route := range []string{
		"GET /host/v1/status", "GET /host/v1/ps", "GET /host/v1/events", "GET /host/v1/metrics", "GET /host/v1/schedules",
		"POST /host/v1/shutdown", "POST /host/v1/models/lease", "POST /daemon/v1/agents/email/ensure", "POST /daemon/v1/lemonade/ensure",
		"POST /host/v1/models/load", "POST /host/v1/models/downloads", "POST /host/v1/schedules", "POST /host/v1/schedules/tea/run", "GET /host/v1/schedule-history",
		"POST /v1/email/query", "POST " + harness.DashboardRoute + "/links", "POST " + harness.DashboardRoute + "/session",
	} {
		testkit.Equal(t, route, callWith(s, session, route).Status, http.StatusUnauthorized)
	}
	harness.OpenAIApp{S: s, URL: app.URL, Key: session}.Get("/v1/models").Want(401)
	callWith(s, session, "GET "+harness.DashboardRoute+"/log?of=instance.json").Want(422, "daemon, lemonade or agent:ID")
	testkit.Equal(t, "an id that is a path is refused", callWith(s, session, "GET "+harness.DashboardRoute+"/log?of=agent:../..").Status/100, 4)

	// The stand-in prints its token as it fails.
	email.Set(agentscript.Behaviour{ExitAtStart: "my token is"})
	callWith(s, session, "POST "+harness.DashboardRoute+"/agents/email/restart").Want(502, "my token is [hidden]")
	callWith(s, session, "GET "+harness.DashboardRoute+"/log?of=agent:email").Want(200, "my token is [hidden]")
	callWith(s, session, "GET "+harness.DashboardRoute+"/state").Want(200, "my token is [hidden]")

	callWith(s, "", "GET "+harness.DashboardRoute+"/modules/..%2F..%2Fauth.go").Want(404)
	page := callWith(s, "", "GET "+harness.DashboardRoute).Want(200, "<title>gaiad</title>")
	testkit.Contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
}
