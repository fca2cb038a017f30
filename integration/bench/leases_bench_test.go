package bench

import (
	"path/filepath"
	"strconv"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// BenchmarkKilledAppIsNoticed runs from the signal until the lease has left the list.
func BenchmarkKilledAppIsNoticed(b *testing.B) {
	s := harness.NewScratchOf(b, harness.ReleaseProgram(b))
	s.Start()
	for i := 0; b.Loop(); i++ {
		b.StopTimer()
		app := s.Bystander(filepath.Join(s.Dir, strconv.Itoa(i), harness.ExeName("llama-server")))
		s.TakeLease("app", app.PID)
		b.StartTimer()
		testkit.Check(b, app.Kill())
		for leases := 1; leases > 0; {
			list := harness.Parse[client.Registrants](b, s.Call("GET", "/host/v1/lemonade/clients", "").Want(200).Body)
			leases = len(list.Clients)
		}
	}
}
