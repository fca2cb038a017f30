package hub

import (
	"os"
	"path/filepath"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

func TestHubWorkFolder(t *testing.T) {
	t.Parallel()
	upgrade := func(s *harness.Scratch) *harness.Agent {
		h := s.Hub()
		for _, version := range []string{"1.0.0", "1.1.0"} {
			h.Publish("gaia", version, agentscript.Behaviour{AgentVersion: version})
			s.Must(installGAIA...)
		}
		return s.Agent("gaia")
	}
	t.Run("is not among the agents, and one that is there is moved", func(t *testing.T) {
		s := harness.NewScratch(t)
		gaia, inner := upgrade(s), filepath.Join(s.Paths.Agents(), ".gaiad")
		testkit.Equal(t, "it is among the agents", testkit.Exists(inner), false)
		want := s.AgentFiles()
		s.Must("stop")

		// The older layout, after a crash in the first step of a rollback.
		testkit.Check(t, os.Rename(s.HubWork(), inner))
		testkit.WriteFile(t, filepath.Join(inner, "gaia", "swap.json"),
			`{"format": 1, "folder": "gaia", "from": "previous", "outgoing": [".installed"], "incoming": [".installed"], "keep_old": true, "records": []}`)
		testkit.Check(t, os.Mkdir(filepath.Join(inner, "gaia", "old"), 0o700))
		testkit.Check(t, os.Rename(gaia.File(".installed"), filepath.Join(inner, "gaia", "old", ".installed")))
		s.Must("start")
		testkit.Equal(t, "the files", s.AgentFiles(), want)
		testkit.Equal(t, "it is among the agents", testkit.Exists(inner), false)
		s.Must("hub", "rollback", "gaia")
		testkit.Equal(t, "the version", gaia.Listed().PreviousVersion, "1.1.0")
	})
	t.Run("is on the agents' disk", func(t *testing.T) {
		harness.OnlyOn(t, "there is no second file system available", "linux")
		otherDisk, err := os.MkdirTemp("/dev/shm", "gaiad-test-")
		if err != nil {
			t.Skip(err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(otherDisk) })
		s := harness.NewScratch(t)
		testkit.Check(t, os.MkdirAll(s.Paths.State, 0o700))
		testkit.Check(t, os.Symlink(otherDisk, s.Paths.Agents()))
		gaia := upgrade(s)
		s.Must("hub", "rollback", "gaia")
		testkit.Equal(t, "the previous version", gaia.Listed().PreviousVersion, "1.1.0")
	})
}
