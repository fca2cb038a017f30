package integration

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

var soakRestarts = flag.Int("soak.restarts", 30, "how many sidecar restarts TestSoak makes, with 100 requests for each")

type footprint struct {
	goroutines, descriptors int
	memory                  int64
}

func (s *scratch) footprint(daemon proc.Process) (f footprint) {
	loopback.Client.CloseIdleConnections()
	_, line, _ := strings.Cut(s.call(http.MethodGet, "/host/v1/metrics", "").want(200).body, "\ngaiad_goroutines ")
	_, err := fmt.Sscan(line, &f.goroutines)
	testkit.Check(s.t, err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", daemon.PID))
	testkit.Check(s.t, err)
	f.descriptors = len(descriptors)
	f.memory, err = daemon.Memory()
	testkit.Check(s.t, err)
	return f
}

func TestSoak(t *testing.T) {
	t.Parallel()
	onlyOn(t, "it counts descriptors in /proc", "linux")
	s := newScratchOf(t, releaseProgram(t))
	gaia := s.installAgent("gaia")
	record := s.start()
	daemon := s.process(record.PID)
	gaia.ensure()
	fresh := s.footprint(daemon)
	round := func(i int) {
		if pid := *gaia.ensure().PID; i%2 == 0 {
			s.kill(pid)
		} else {
			s.call(http.MethodPost, "/daemon/v1/agents/gaia/stop", "").want(200)
		}
		gaia.ensure()
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() { mixedRequests(t, record) })
		}
		callers.Wait()
	}
	// Memory is compared with that of a daemon that has run this code, and filled its bounded history.
	for i := range 20 {
		round(i)
	}
	warm := s.footprint(daemon)
	for i := range *soakRestarts {
		round(i)
	}
	var end footprint
	defer func() {
		t.Logf("fresh %+v, warm %+v, after %d requests and %d restarts %+v", fresh, warm, 100**soakRestarts, *soakRestarts, end)
	}()
	testkit.Eventually(t, "the daemon is back at its baseline", func() bool {
		end = s.footprint(daemon)
		return end.goroutines <= fresh.goroutines && end.descriptors <= fresh.descriptors && end.memory <= warm.memory
	})
}

// mixedRequests makes 25 requests: whole and abandoned streams, the slot, and a refusal.
func mixedRequests(t *testing.T, record instance.Record) {
	daemon := client.New(record.URL(), record.Token)
	ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
	defer cancel()
	for range 5 {
		for _, err := range daemon.Query(ctx, "gaia", client.Query{Query: "a whole answer"}) {
			testkit.Equal(t, "a query's error", err, nil)
		}
		for range daemon.Query(ctx, "gaia", client.Query{Query: "hold"}) {
			break
		}
		if _, release, err := daemon.HoldSlot(ctx, client.SlotRequest{Model: "m", PID: os.Getpid()}, nil); err == nil {
			release()
		} else {
			t.Error(err)
		}
		if response, err := loopback.Client.Get(record.URL() + "/v1/gaia/ping"); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
	}
}
