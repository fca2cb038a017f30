package assistant

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

const (
	runID     = "7f9c24e5-1a2b-4c3d-8e4f-5a6b7c8d9e0f"
	goodQuery = `{"query":"q","run_id":"` + runID + `","context":[]}`
)

func post(a *assistant, path, body string) *httptest.ResponseRecorder {
	recorder := httptest.NewRecorder()
	a.handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "http://127.0.0.1"+prefix+path, strings.NewReader(body)))
	return recorder
}

// slowAnswer gives one token after 25 s, and ends 5 s later.
func slowAnswer(ctx context.Context, _ query, out *stream) error {
	for _, pause := range []time.Duration{25 * time.Second, 5 * time.Second} {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			out.token("too late")
			return ctx.Err()
		}
		out.token("a")
	}
	return nil
}

func TestAKeepaliveFollowsTenSecondsOfSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const token = "data: {\"type\":\"token\",\"delta\":\"a\"}\n\n"
		testkit.Equal(t, "the stream", post(&assistant{answerFn: slowAnswer}, "/query", goodQuery).Body.String(),
			": keepalive\n\n: keepalive\n\n"+token+token+`data: {"type":"final","answer":"aa","usage":{"steps":1,"elapsed":30}}`+"\n\n")
	})
}

func TestACancelEndsTheRunWithAnEmptyFinal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const cancelled = "data: {\"type\":\"final\",\"answer\":\"\"}\n\n"
		a := &assistant{answerFn: slowAnswer}
		go func() {
			time.Sleep(time.Second)
			testkit.Equal(t, "the same run again", post(a, "/query", goodQuery).Code, http.StatusConflict)
			testkit.Equal(t, "an answer to no question", post(a, "/query/"+runID+"/respond", "{}").Code, http.StatusConflict)
			testkit.Contains(t, post(a, "/query/"+runID+"/cancel", "").Body.String(), `"cancelled":true`)
		}()
		testkit.Equal(t, "the stream", post(a, "/query", goodQuery).Body.String(), cancelled)

		testkit.Equal(t, "an answer to no run", post(a, "/query/"+runID+"/respond", "{}").Code, http.StatusNotFound)
		testkit.Contains(t, post(a, "/query/"+runID+"/cancel", "").Body.String(), `"cancelled":false`)
		testkit.Equal(t, "a run that follows its cancel", post(a, "/query", goodQuery).Body.String(), cancelled)
	})
}

func TestABadQueryIsA422WithAnArray(t *testing.T) {
	for _, body := range []string{
		``, `[]`, `{}`, strings.Replace(goodQuery, `"q"`, `""`, 1), strings.Replace(goodQuery, runID, "7", 1),
		strings.Replace(goodQuery, `,"context":[]`, ``, 1), strings.Replace(goodQuery, `[]`, `[{"role":"me","content":""}]`, 1),
		strings.Replace(goodQuery, `[]`, `[],"session_id":"s"`, 1), strings.Replace(goodQuery, `[]`, `[],"max_steps":0`, 1),
		strings.Replace(goodQuery, `[]`, `3`, 1),
	} {
		reply := post(&assistant{}, "/query", body)
		testkit.Equal(t, body, reply.Code, http.StatusUnprocessableEntity)
		testkit.Contains(t, reply.Body.String(), `{"detail":[{"loc":["body"`)
	}
}

func FuzzParseQuery(f *testing.F) {
	f.Add(strings.Replace(goodQuery, `[]`, `[{"role":"user","content":"hi"}],"model":"m","provider":"lemonade","max_steps":1`, 1))
	f.Fuzz(func(t *testing.T, body string) {
		q, err := parseQuery([]byte(body))
		if _, isInvalid := errors.AsType[*invalidField](err); err != nil && !isInvalid && fault.Status(err) != http.StatusBadRequest {
			t.Errorf("%v is no 4xx", err)
		}
		if err == nil && (q.Query == "" || len(q.RunID) > maxRunID) {
			t.Errorf("accepted %+v", q)
		}
	})
}
