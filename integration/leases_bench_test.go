package integration

import (
	"context"
	"path/filepath"
	"strconv"
	"testing"

	"gaiad/internal/testkit"
)

// BenchmarkKilledAppIsNoticed runs from the signal until the lease has left the list.
func BenchmarkKilledAppIsNoticed(b *testing.B) {
	s := newScratchOf(b, releaseProgram(b))
	s.start()
	daemon := s.client()
	for i := 0; b.Loop(); i++ {
		b.StopTimer()
		app := s.bystander(filepath.Join(s.dir, strconv.Itoa(i), exeName("llama-server")))
		s.takeLease("app", app.PID)
		b.StartTimer()
		testkit.Check(b, app.Kill())
		for leases := 1; leases > 0; {
			list, err := daemon.Clients(context.Background())
			testkit.Check(b, err)
			leases = len(list.Clients)
		}
	}
}
