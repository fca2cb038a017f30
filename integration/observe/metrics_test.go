package observe

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// awaitMetrics waits for all of these values at once, since some are counted just after a client has its answer.
func awaitMetrics(s *harness.Scratch, want harness.Scrape) {
	s.T.Helper()
	var wrong harness.Scrape
	defer func() { testkit.Equal(s.T, "wrong or missing series", fmt.Sprint(wrong), "map[]") }()
	testkit.Eventually(s.T, "the metrics are right", func() bool {
		got := s.Metrics()
		wrong = harness.Scrape{}
		for series, value := range want {
			if actual, found := got["gaiad_"+series]; !found || actual != value {
				wrong[series] = actual
			}
		}
		return len(wrong) == 0
	})
}

func TestMetricsMove(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, email := s.InstallLemonade(harness.PinnedLemonade), s.InstallAgent("email")
	s.Start()
	awaitMetrics(s, harness.Scrape{
		"slot_held": 0, "slot_waiting": 0, "model_switches_total": 0, "relay_open_streams": 0, "clients": 0, "agents_running": 0,
		`slot_wait_seconds_count{priority="interactive"}`: 0, `restarts_total{part="agent"}`: 0, `schedule_runs_total{outcome="ok"}`: 0,
	})

	release := s.TakeSlot(`{"model":"tiny-a"}`)
	doomed := s.Bystander(filepath.Join(s.Dir, harness.ExeName("llama-server")))
	waiter := s.QueueFor(fmt.Sprintf(`{"model":"tiny-b","priority":"interactive","pid":%d,"stream":true}`, doomed.PID))
	waiter.Until("position")
	email.Ensure()
	run := email.Query(agentscript.Hold)
	run.Until("so far")
	lease := s.TakeLease("app", os.Getpid())
	awaitMetrics(s, harness.Scrape{
		"slot_held": 1, "slot_waiting": 1, "relay_open_streams": 1, "relay_open_requests": 1, "clients": 1, "agents_running": 1,
		`relay_first_event_seconds_count{agent="email"}`: 1,
	})

	release()
	waiter.Until("lease_id")
	s.Kill(doomed.PID)
	email.Call("POST", "/release", "").Want(200)
	run.Last()
	email.Call("GET", "/nothing", "").Want(404)
	awaitMetrics(s, harness.Scrape{
		"slot_held": 0, "slot_waiting": 0, "model_switches_total": 1, "slot_revocations_total": 1, "relay_open_streams": 0, "relay_open_requests": 0,
		`slot_wait_seconds_count{priority="interactive"}`: 1, `slot_wait_seconds_count{priority="background"}`: 1,
		`slot_hold_seconds_count{priority="interactive"}`: 1, `slot_hold_seconds_count{priority="background"}`: 1,
		`slot_hold_seconds_bucket{le="+Inf", priority="interactive"}`: 1,
		`relay_requests_total{agent="email", status="2xx"}`:           2, `relay_requests_total{agent="email", status="4xx"}`: 1,
	})

	s.EnsureLemonade().Want(200)
	s.Kill(*email.Entry().PID)
	s.Kill(server.State().PID)
	awaitMetrics(s, harness.Scrape{`restarts_total{part="agent"}`: 1, `restarts_total{part="lemonade"}`: 1})
	s.Must(harness.ScheduleArgs("tea")...)
	s.Must("schedule", "run", "tea")
	server.Set(script.Behaviour{Fault: script.Overflow})
	s.Fails(1, []string{"schedule", "run", "tea"})
	s.ReleaseLease(lease)
	awaitMetrics(s, harness.Scrape{`schedule_runs_total{outcome="ok"}`: 1, `schedule_runs_total{outcome="failed"}`: 1, "model_unloads_total": 1, "clients": 0})

	got := s.Metrics()
	for _, series := range []string{
		"start_time_seconds", "goroutines", "open_connections", "resident_memory_bytes", "cpu_seconds_total",
		`slot_wait_seconds_sum{priority="interactive"}`, `slot_hold_seconds_sum{priority="background"}`, `relay_first_event_seconds_sum{agent="email"}`,
	} {
		testkit.Equal(t, series+" is above 0", got["gaiad_"+series] > 0, true)
	}
}

func TestMetricsLabelsAreBounded(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	before := s.Metrics()
	for i := range 100 {
		s.Call("POST", fmt.Sprintf("/v1/made-up-%d/query", i), harness.QueryBody("q", "r")).Want(404)
		s.TakeSlot(fmt.Sprintf(`{"model":"model-%d","name":"name-%[1]d"}`, i))()
	}
	awaitMetrics(s, harness.Scrape{`relay_requests_total{agent="(other)", status="4xx"}`: 100, "model_switches_total": 99})
	testkit.Equal(t, "series", len(s.Metrics()), len(before))
}

func TestMetricsOnTheOpenAIPortTakeTheirOwnKey(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	scraper := s.NewOpenAIApp("prometheus", "--metrics")
	app.Chat().Want(200)
	testkit.Equal(t, "grants", harness.ParseMetrics(scraper.Get("/metrics"))[`gaiad_slot_wait_seconds_count{priority="interactive"}`], 1)
	app.Get("/metrics").Want(403, "--metrics")
	scraper.Chat().Want(403)
	for _, key := range []string{"", s.Record().Token} {
		harness.OpenAIApp{S: s, URL: app.URL, Key: key}.Get("/metrics").Want(401)
	}
	harness.OpenAIApp{S: s, URL: s.Record().URL(), Key: scraper.Key}.Get("/host/v1/metrics").Want(401)

	s.Must("restart")
	testkit.Equal(t, "the start time after a restart", harness.ParseMetrics(scraper.Get("/metrics"))["gaiad_start_time_seconds"], s.Record().StartedAt)
	s.Must("openai", "key", "revoke", "prometheus")
	scraper.Get("/metrics").Want(401)
}

func TestTheManualListsEveryMetric(t *testing.T) {
	harness.OnlyWithGo(t) // and so with the source
	s, _, app := harness.OpenAIHome(t)
	app.Chat().Want(200) // a metric with labels is served once it has a sample
	testkit.Eventually(t, "the request is counted", func() bool {
		return strings.Contains(s.Call("GET", "/host/v1/metrics", "").Body, "gaiad_openai_requests_total")
	})
	names := func(pattern, text string) map[string]bool {
		found := map[string]bool{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found[match[1]+" "+match[2]] = true
		}
		return found
	}
	served := names(`# TYPE (\w+) (\w+)`, s.Call("GET", "/host/v1/metrics", "").Want(200).Body)
	listed := names("`(gaiad_\\w+)` \\| (\\w+)", testkit.ReadFile(t, harness.ProjectFile("docs", "observing.md")))
	if !maps.Equal(served, listed) {
		t.Errorf("served: %v\nlisted: %v", served, listed)
	}
}
