package integration

import (
	"net/http"
	"strconv"
	"testing"

	"gaiad/internal/testkit"
)

func TestTwentyStartsGiveOneDaemon(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	var starts []*running
	for range 20 {
		starts = append(starts, s.begin(s.command("start")))
	}
	for _, start := range starts {
		got := start.wait()
		testkit.Equal(t, "exit code", got.code, 0)
		testkit.Contains(t, got.stdout, "pid "+strconv.Itoa(s.record().PID))
	}
	testkit.Equal(t, "processes", len(s.processes()), 1)
	s.call(http.MethodGet, "/daemon/v1/status", "").want(200).wantFields("service", `"gaia-daemon"`)
}
