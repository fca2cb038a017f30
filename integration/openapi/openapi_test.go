package openapi

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// tour calls a real daemon, holds each request and answer to the document, and notes what has succeeded.
type tour struct {
	*harness.Scratch
	prefix    string // of the routes that have both
	succeeded map[*harness.APIOperation]bool
}

// tours lists who calls the operations of each of the document's tags.
var tours = []struct {
	tags []string
	walk func(*testing.T, *tour)
}{
	{[]string{"Daemon", "Agents", "Relay", "Model slot", "Dashboard"}, tourAgents},
	{[]string{"Lemonade", "Schedules"}, tourLemonade},
	{[]string{"Hub"}, tourHub},
	{[]string{"Setup", "GPU memory"}, tourSetup},
	{[]string{"Connections", "Provider keys"}, tourCredentials},
	{[]string{"Custody for agents", "Custody for the user"}, tourCustody},
	{[]string{"OpenAI port setup", "OpenAI port"}, tourOpenAI},
}

func TestOpenAPIEveryOperationSucceedsAsDocumented(t *testing.T) {
	t.Parallel()
	unclaimed := slices.Clone(harness.APIOperations())
	for _, plan := range tours {
		for _, prefix := range []string{"/host/v1", "/daemon/v1"} {
			var wanted []*harness.APIOperation
			unclaimed = slices.DeleteFunc(unclaimed, func(o *harness.APIOperation) bool {
				mine := slices.Contains(plan.tags, o.Tags[0]) && strings.HasPrefix(o.Path, "/daemon/") == (prefix == "/daemon/v1")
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

func takeTour(t *testing.T, prefix string, walk func(*testing.T, *tour), wanted []*harness.APIOperation) {
	t.Parallel()
	visit := &tour{prefix: prefix, succeeded: map[*harness.APIOperation]bool{}}
	walk(t, visit)
	for _, o := range wanted {
		if !visit.succeeded[o] {
			t.Errorf("%s was never seen to succeed; call it in openapi_tours_test.go", o)
		}
	}
}

// do calls a route of the control plane, given as "GET /status", with the daemon token.
func (v *tour) do(route, body string) harness.Reply {
	v.T.Helper()
	return v.as(v.Record().Token, route, body)
}

func (v *tour) as(token, route, body string) harness.Reply {
	v.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	prefix := v.prefix
	if harness.OperationFor(v.Request(method, prefix+path, ""), false) == nil {
		prefix = "/host/v1"
	}
	return v.succeed(false, v.Record().URL(), token, method+" "+prefix+path, body)
}

func (v *tour) succeed(onOpenAIPort bool, url, token, route, body string) harness.Reply {
	v.T.Helper()
	method, path, _ := strings.Cut(route, " ")
	request := harness.NewRequest(v.T, method, url+path, token, body)
	if strings.HasPrefix(body, `{"kind":"custody"`) {
		request.Header.Set("Content-Type", "application/jsonl")
	}
	got, o := harness.Send(v.T, request), harness.OperationFor(request, onOpenAIPort)
	if o == nil || got.Status > 299 || o.Responses.Status(got.Status) == nil {
		v.T.Fatalf("%s has no documented success: %d %s", route, got.Status, got.Body)
	}
	for _, err := range []error{o.CheckRequest(request, body), o.CheckReply(got)} {
		if err != nil {
			v.T.Errorf("%s: %v\n%s", route, err, got.Body)
		}
	}
	v.succeeded[o] = true
	return got
}

// The tours show that the documented credential opens each operation. This shows that no other does.
func TestOpenAPIOtherCredentialsGetTheDocumentedRefusal(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	app, daemon := s.EnableOpenAI(), s.Record()
	link := func() string {
		_, fragment, _ := strings.Cut(s.Call("POST", "/host/v1/dashboard/links", "").Text("url"), "#")
		return fragment
	}
	tokens := map[string]string{
		"none": "", "daemonToken": daemon.Token, "launchToken": gaia.Ensure().Token, "custodySecret": gaia.Depositor().Secret,
		"inferenceKey": app.Key, "metricsKey": s.NewOpenAIApp("scraper", "--metrics").Key, "dashboardLink": link(),
		"dashboardSession": harness.Send(t, harness.NewRequest(t, "POST", daemon.URL()+"/host/v1/dashboard/session", link(), "")).Text("session"),
	}
	parameter := regexp.MustCompile(`\{\w+\}`)
	for _, o := range harness.APIOperations() {
		url, documented := daemon.URL(), map[string]bool{}
		if o.OnOpenAIPort() {
			url = app.URL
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
			got := harness.Send(t, harness.NewRequest(t, o.Method, url+parameter.ReplaceAllString(o.Path, "gaia"), token, ""))
			if err := o.CheckReply(got); err != nil || (got.Status != 401 && got.Status != 403) {
				t.Errorf("%s with %s: %d %s: %v", o, name, got.Status, got.Body, err)
			}
		}
	}
	gaia.Call("TRACE", "/any/method", "").Want(405) // the one method that the relay's operations leave out
	testkit.Equal(t, "the agent saw it", gaia.Saw("/any/method"), false)
}
