package integration

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// scrape maps each series, as in gaiad_restarts_total{part="agent"}, to its value.
type scrape map[string]float64

// parseMetrics reads a page as Prometheus does.
func parseMetrics(page reply) scrape {
	t := page.t
	t.Helper()
	testkit.Equal(t, "the format", expfmt.ResponseFormat(page.want(200).header).FormatType(), expfmt.TypeTextPlain)
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(page.body))
	testkit.Check(t, err)
	found := scrape{}
	for name, family := range families {
		if !strings.HasPrefix(name, "gaiad_") || family.GetHelp() == "" {
			t.Errorf("%s lacks the prefix or its help", name)
		}
		vector, err := expfmt.ExtractSamples(&expfmt.DecodeOptions{}, family)
		testkit.Check(t, err)
		for _, sample := range vector {
			found[sample.Metric.String()] = float64(sample.Value)
		}
	}
	return found
}

func (s *scratch) metrics() scrape {
	s.t.Helper()
	return parseMetrics(s.call("GET", "/host/v1/metrics", ""))
}

// awaitMetrics waits for all of these values at once, since some are counted just after a client has its answer.
func (s *scratch) awaitMetrics(want scrape) {
	s.t.Helper()
	var wrong scrape
	defer func() { testkit.Equal(s.t, "wrong or missing series", fmt.Sprint(wrong), "map[]") }()
	testkit.Eventually(s.t, "the metrics are right", func() bool {
		got := s.metrics()
		wrong = scrape{}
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
	s := newScratch(t)
	server, email := s.installLemonade(pinnedLemonade), s.installAgent("email")
	s.start()
	s.awaitMetrics(scrape{
		"slot_held": 0, "slot_waiting": 0, "model_switches_total": 0, "relay_open_streams": 0, "clients": 0, "agents_running": 0,
		`slot_wait_seconds_count{priority="interactive"}`: 0, `restarts_total{part="agent"}`: 0, `schedule_runs_total{outcome="ok"}`: 0,
	})

	release := s.takeSlot(`{"model":"tiny-a"}`)
	doomed := s.bystander(filepath.Join(s.dir, exeName("llama-server")))
	waiter := s.queueFor(fmt.Sprintf(`{"model":"tiny-b","priority":"interactive","pid":%d,"stream":true}`, doomed.PID))
	waiter.until("position")
	email.ensure()
	run := email.query(agentscript.Hold)
	run.until("so far")
	lease := s.takeLease("app", os.Getpid())
	s.awaitMetrics(scrape{
		"slot_held": 1, "slot_waiting": 1, "relay_open_streams": 1, "relay_open_requests": 1, "clients": 1, "agents_running": 1,
		`relay_first_event_seconds_count{agent="email"}`: 1,
	})

	release()
	waiter.until("lease_id")
	s.kill(doomed.PID)
	email.call("POST", "/release", "").want(200)
	run.last()
	email.call("GET", "/nothing", "").want(404)
	s.awaitMetrics(scrape{
		"slot_held": 0, "slot_waiting": 0, "model_switches_total": 1, "slot_revocations_total": 1, "relay_open_streams": 0, "relay_open_requests": 0,
		`slot_wait_seconds_count{priority="interactive"}`: 1, `slot_wait_seconds_count{priority="background"}`: 1,
		`slot_hold_seconds_count{priority="interactive"}`: 1, `slot_hold_seconds_count{priority="background"}`: 1,
		`slot_hold_seconds_bucket{le="+Inf", priority="interactive"}`: 1,
		`relay_requests_total{agent="email", status="2xx"}`:           2, `relay_requests_total{agent="email", status="4xx"}`: 1,
	})

	s.ensureLemonade().want(200)
	s.kill(*email.entry().PID)
	s.kill(server.state().PID)
	s.awaitMetrics(scrape{`restarts_total{part="agent"}`: 1, `restarts_total{part="lemonade"}`: 1})
	s.must(scheduleArgs("tea")...)
	s.must("schedule", "run", "tea")
	server.set(script.Behaviour{Fault: script.Overflow})
	s.fails(1, []string{"schedule", "run", "tea"})
	s.releaseLease(lease)
	s.awaitMetrics(scrape{`schedule_runs_total{outcome="ok"}`: 1, `schedule_runs_total{outcome="failed"}`: 1, "model_unloads_total": 1, "clients": 0})

	got := s.metrics()
	for _, series := range []string{
		"start_time_seconds", "goroutines", "open_connections", "resident_memory_bytes", "cpu_seconds_total",
		`slot_wait_seconds_sum{priority="interactive"}`, `slot_hold_seconds_sum{priority="background"}`, `relay_first_event_seconds_sum{agent="email"}`,
	} {
		testkit.Equal(t, series+" is above 0", got["gaiad_"+series] > 0, true)
	}
}

func TestMetricsLabelsAreBounded(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	before := s.metrics()
	for i := range 100 {
		s.call("POST", fmt.Sprintf("/v1/made-up-%d/query", i), queryBody("q", "r")).want(404)
		s.takeSlot(fmt.Sprintf(`{"model":"model-%d","name":"name-%[1]d"}`, i))()
	}
	s.awaitMetrics(scrape{`relay_requests_total{agent="(other)", status="4xx"}`: 100, "model_switches_total": 99})
	testkit.Equal(t, "series", len(s.metrics()), len(before))
}

func TestMetricsOnTheOpenAIPortTakeTheirOwnKey(t *testing.T) {
	s, _, app := openAIHome(t)
	scraper := s.newOpenAIApp("prometheus", "--metrics")
	app.chat().want(200)
	testkit.Equal(t, "grants", parseMetrics(scraper.get("/metrics"))[`gaiad_slot_wait_seconds_count{priority="interactive"}`], 1)
	app.get("/metrics").want(403, "--metrics")
	scraper.chat().want(403)
	for _, key := range []string{"", s.record().Token} {
		openAIApp{s, app.url, key}.get("/metrics").want(401)
	}
	openAIApp{s, s.record().URL(), scraper.key}.get("/host/v1/metrics").want(401)

	s.must("restart")
	testkit.Equal(t, "the start time after a restart", parseMetrics(scraper.get("/metrics"))["gaiad_start_time_seconds"], s.record().StartedAt)
	s.must("openai", "key", "revoke", "prometheus")
	scraper.get("/metrics").want(401)
}

func TestTheManualListsEveryMetric(t *testing.T) {
	t.Parallel()
	onlyWithGo(t) // and so with the source
	s := newScratch(t)
	s.start()
	names := func(pattern, text string) map[string]bool {
		found := map[string]bool{}
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found[match[1]+" "+match[2]] = true
		}
		return found
	}
	served := names(`# TYPE (\w+) (\w+)`, s.call("GET", "/host/v1/metrics", "").want(200).body)
	listed := names("`(gaiad_\\w+)` \\| (\\w+)", testkit.ReadFile(t, "../docs/observing.md"))
	if !maps.Equal(served, listed) {
		t.Errorf("served: %v\nlisted: %v", served, listed)
	}
}
