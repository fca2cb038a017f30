package bench

import (
	"context"
	"path/filepath"
	"strconv"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// BenchmarkKilledAppIsNoticed runs from the signal until the lease has left the list.
func BenchmarkKilledAppIsNoticed(b *testing.B) {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	s.Start()
	daemon := s.Client()
	for i := 0; b.Loop(); i++ {
		b.StopTimer()
		app := s.Bystander(filepath.Join(s.Dir, strconv.Itoa(i), harness.ExeName("llama-server")))
		s.TakeLease("app", app.PID)
		b.StartTimer()
		testkit.Check(b, app.Kill())
		for leases := 1; leases > 0; {
			list, err := daemon.Clients(context.Background())
			testkit.Check(b, err)
			leases = len(list.Clients)
		}
	}
}
