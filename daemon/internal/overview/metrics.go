package overview

import (
	"net/http"
	"os"
	"runtime"

	"gaiad/daemon/internal/httpserver"
	"gaiad/internal/build"
	"gaiad/internal/metrics"
	"gaiad/internal/proc"
)

// ServeMetrics answers a caller whose credential has been checked. A scrape asks no child anything.
func (r *Reporter) ServeMetrics(w http.ResponseWriter, _ *http.Request) {
	var page metrics.Page
	r.measureProcess(&page)
	r.Broker.Measure(&page)
	r.Relay.Measure(&page)
	r.Gateway.Measure(&page)
	r.Models.Cache.Measure(&page)
	r.measureParts(&page)
	w.Header().Set("Content-Type", metrics.ContentType)
	_ = page.Write(w) // the caller has gone
}

func (r *Reporter) measureProcess(page *metrics.Page) {
	page.Gauge("build_info", "Always 1; the label has the version.").Value(1, "version", build.Version)
	page.Gauge("start_time_seconds", "When the daemon started, in Unix time.").Value(r.Record.StartedAt)
	page.Gauge("goroutines", "The daemon's goroutines.").Value(float64(runtime.NumGoroutine()))
	page.Gauge("open_connections", "Connections that the daemon is serving.").Value(float64(httpserver.OpenConnections()))
	self := proc.Process{PID: os.Getpid()}
	if memory, err := self.Memory(); err == nil {
		page.Gauge("resident_memory_bytes", "The daemon's resident memory.").Value(float64(memory))
	}
	if used, err := self.CPUTime(); err == nil {
		page.Counter("cpu_seconds_total", "Processor time that the daemon has used.").Value(used.Seconds())
	}
}

func (r *Reporter) measureParts(page *metrics.Page) {
	count := func(kind string) float64 { return float64(r.Events.Count(kind)) }
	page.Gauge("clients", "Apps and commands that hold Lemonade.").Value(float64(r.Leases.Count()))
	page.Gauge("agents_running", "Agents that are ready.").Value(float64(len(r.Agents.Running())))
	page.Counter("slot_revocations_total", "Times that the slot was taken from its holder.").Value(count("slot.revoked"))
	page.Counter("model_unloads_total", "Times that the models were unloaded.").Value(count("models.unloaded"))

	restarts := page.Counter("restarts_total", "Restarts after a crash.")
	restarts.Value(count("agent.crashed"), "part", "agent")
	restarts.Value(count("lemonade.restarting"), "part", "lemonade")

	runs := page.Counter("schedule_runs_total", "Runs of schedules. Due times that were missed together count once.")
	runs.Value(count("schedule.ran"), "outcome", "ok")
	runs.Value(count("schedule.failed"), "outcome", "failed")
	runs.Value(count("schedule.missed"), "outcome", "missed")
}
