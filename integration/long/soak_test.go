//go:build long

package long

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
	"gaiad/integration/internal/harness"
	"gaiad/integration/internal/lessee"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

var soakRestarts = flag.Int("soak.restarts", 30, "how many sidecar restarts TestSoak makes, with 100 requests for each")

// memorySlack is the size to which Go lets a small heap grow, and the baseline may be read just after a collection.
const memorySlack = 4 << 20

type footprint struct {
	goroutines, descriptors int
	memory                  int64
}

func footprintOf(s *harness.Scratch, daemon proc.Process) (f footprint) {
	loopback.Client.CloseIdleConnections()
	_, line, _ := strings.Cut(s.Call(http.MethodGet, "/host/v1/metrics", "").Want(200).Body, "\ngaiad_goroutines ")
	_, err := fmt.Sscan(line, &f.goroutines)
	testkit.Check(s.T, err)
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", daemon.PID))
	testkit.Check(s.T, err)
	f.descriptors = len(descriptors)
	f.memory, err = daemon.Memory()
	testkit.Check(s.T, err)
	return f
}

func TestSoak(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it counts descriptors in /proc", "linux")
	s := harness.NewScratchOf(t, harness.ReleaseProgram(t))
	gaia := s.InstallAgent("gaia")
	record := s.Start()
	daemon := s.Process(record.PID)
	gaia.Ensure()
	fresh := footprintOf(s, daemon)
	round := func(i int) {
		if pid := *gaia.Ensure().PID; i%2 == 0 {
			s.Kill(pid)
		} else {
			s.Call(http.MethodPost, "/daemon/v1/agents/gaia/stop", "").Want(200)
		}
		gaia.Ensure()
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
	warm := footprintOf(s, daemon)
	for i := range *soakRestarts {
		round(i)
	}
	var end footprint
	defer func() {
		t.Logf("fresh %+v, warm %+v, after %d requests and %d restarts %+v", fresh, warm, 100**soakRestarts, *soakRestarts, end)
	}()
	testkit.Eventually(t, "the daemon is back at its baseline", func() bool {
		end = footprintOf(s, daemon)
		return end.goroutines <= fresh.goroutines && end.descriptors <= fresh.descriptors && end.memory <= warm.memory+memorySlack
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
		if _, release, err := lessee.Hold(ctx, record, client.SlotRequest{Model: "m", PID: os.Getpid()}); err == nil {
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
