package openapi

import (
	"net/http"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestOpenAPICheckNoticesEachKindOfDisagreement(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	for _, test := range []struct{ path, old, changed, want string }{
		{"/status", `"pid":`, `"extra":1,"pid":`, `"extra" is unsupported`},
		{"/status", `"pending_jobs":`, `"extra":1,"pending_jobs":`, `"extra" is unsupported`},
		{"/status", `"relayed_turns":0,`, ``, `"relayed_turns" is missing`},
		{"/status", `"relayed_turns":0`, `"relayed_turns":"0"`, "must be an integer"},
		{"/runs", `[]`, `null`, "not nullable"},
		{"/agents", `"condition":"stopped"`, `"condition":"asleep"`, "allowed values"},
		{"/events?follow=false", `"kind":`, `"sort":`, `"sort" is unsupported`},
		{"/schedules/none", `"detail":`, `"error":`, `"detail" is missing`},
	} {
		request := s.Request("GET", "/host/v1"+test.path, "")
		got := harness.Send(t, request)
		got.Body = strings.Replace(got.Body, test.old, test.changed, 1)
		testkit.ErrorContains(t, harness.OperationFor(request, false).CheckReply(got), test.want)
	}
	request := s.Request("GET", "/host/v1/status", "")
	got, status := harness.Send(t, request), harness.OperationFor(request, false)
	testkit.ErrorContains(t, status.CheckReply(harness.Reply{T: t, Status: 201, Header: got.Header, Body: got.Body}), "status 201")
	testkit.ErrorContains(t, status.CheckReply(harness.Reply{T: t, Status: 200, Header: http.Header{"Content-Type": {"text/plain"}}, Body: got.Body}), "content type")
	testkit.ErrorContains(t, harness.OperationFor(s.Request("GET", "/host/v1/novel", ""), false).CheckReply(got), "route is not documented")
	testkit.ErrorContains(t, status.CheckRequest(s.Request("GET", "/host/v1/status?x=1", ""), ""), "parameter x")
}
