package integration

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

// tour calls a real daemon, holds each request and answer to the document, and notes what has succeeded.
type tour struct {
	*scratch
	prefix    string // of the routes that have both
	succeeded map[*apiOperation]bool
}

// tours lists who calls the operations of each of the document's tags.
var tours = []struct {
	tags []string
	walk func(*testing.T, *tour)
}{
	{[]string{"Daemon", "Agents", "Relay", "Model slot", "Dashboard"}, tourAgents},
	{[]string{"Lemonade", "Schedules"}, tourLemonade},
	{[]string{"Hub"}, tourHub},
	{[]string{"Connections", "Provider keys"}, tourCredentials},
	{[]string{"Custody for agents", "Custody for the user"}, tourCustody},
	{[]string{"OpenAI port setup", "OpenAI port"}, tourOpenAI},
}

func TestOpenAPIEveryOperationSucceedsAsDocumented(t *testing.T) {
	t.Parallel()
	unclaimed := slices.Clone(apiOperations())
	for _, plan := range tours {
		for _, prefix := range []string{"/host/v1", "/daemon/v1"} {
			var wanted []*apiOperation
			unclaimed = slices.DeleteFunc(unclaimed, func(o *apiOperation) bool {
				mine := slices.Contains(plan.tags, o.Tags[0]) && strings.HasPrefix(o.path, "/daemon/") == (prefix == "/daemon/v1")
				if mine {
					wanted = append(wanted, o)
				}
				return mine
			})
			if len(wanted) > 0 {
				t.Run(plan.tags[0]+prefix, func(t *testing.T) { takeTour(t, prefix, plan.walk, wanted) })
			}
		}
	}
	for _, o := range unclaimed {
		t.Errorf("no tour has the tag of %s", o)
	}
}

func takeTour(t *testing.T, prefix string, walk func(*testing.T, *tour), wanted []*apiOperation) {
	t.Parallel()
	visit := &tour{prefix: prefix, succeeded: map[*apiOperation]bool{}}
	walk(t, visit)
	for _, o := range wanted {
		if !visit.succeeded[o] {
			t.Errorf("%s was never seen to succeed; call it in openapi_tours_test.go", o)
		}
	}
}

// do calls a route of the control plane, given as "GET /status", with the daemon token.
func (v *tour) do(route, body string) reply {
	v.t.Helper()
	return v.as(v.record().Token, route, body)
}

func (v *tour) as(token, route, body string) reply {
	v.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	prefix := v.prefix
	if operationFor(v.request(method, prefix+path, ""), false) == nil {
		prefix = "/host/v1"
	}
	return v.succeed(false, v.record().URL(), token, method+" "+prefix+path, body)
}

func (v *tour) succeed(onOpenAIPort bool, url, token, route, body string) reply {
	v.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := newRequest(v.t, method, url+path, token, body)
	if strings.HasPrefix(body, `{"kind":"custody"`) {
		request.Header.Set("Content-Type", "application/jsonl")
	}
	got, o := send(v.t, request), operationFor(request, onOpenAIPort)
	if o == nil || got.status > 299 || o.Responses.Status(got.status) == nil {
		v.t.Fatalf("%s has no documented success: %d %s", route, got.status, got.body)
	}
	for _, err := range []error{o.checkRequest(request, body), o.checkReply(got)} {
		if err != nil {
			v.t.Errorf("%s: %v\n%s", route, err, got.body)
		}
	}
	v.succeeded[o] = true
	return got
}

func (r reply) text(key string) string {
	r.t.Helper()
	return parse[string](r.t, r.field(key))
}

// The tours show that the documented credential opens each operation. This shows that no other does.
func TestOpenAPIOtherCredentialsGetTheDocumentedRefusal(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	app, daemon := s.enableOpenAI(), s.record()
	link := func() string {
		_, fragment, _ := strings.Cut(s.call("POST", "/host/v1/dashboard/links", "").text("url"), "#")
		return fragment
	}
	tokens := map[string]string{
		"none": "", "daemonToken": daemon.Token, "launchToken": gaia.ensure().Token, "custodySecret": gaia.depositor().secret,
		"inferenceKey": app.key, "metricsKey": s.newOpenAIApp("scraper", "--metrics").key, "dashboardLink": link(),
		"dashboardSession": send(t, newRequest(t, "POST", daemon.URL()+"/host/v1/dashboard/session", link(), "")).text("session"),
	}
	parameter := regexp.MustCompile(`\{\w+\}`)
	for _, o := range apiOperations() {
		url, documented := daemon.URL(), map[string]bool{}
		if o.onOpenAIPort() {
			url = app.url
		}
		for _, requirement := range *o.Security {
			for name := range requirement {
				documented[name] = true
			}
		}
		for name, token := range tokens {
			if documented[name] || len(documented) == 0 {
				continue
			}
			got := send(t, newRequest(t, o.method, url+parameter.ReplaceAllString(o.path, "gaia"), token, ""))
			if err := o.checkReply(got); err != nil || (got.status != 401 && got.status != 403) {
				t.Errorf("%s with %s: %d %s: %v", o, name, got.status, got.body, err)
			}
		}
	}
	gaia.call("TRACE", "/any/method", "").want(405) // the one method that the relay's operations leave out
	testkit.Equal(t, "the agent saw it", gaia.saw("/any/method"), false)
}
