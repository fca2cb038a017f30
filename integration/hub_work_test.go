package integration

import (
	"os"
	"path/filepath"
	"testing"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

func TestHubWorkFolder(t *testing.T) {
	t.Parallel()
	upgrade := func(s *scratch) *agent {
		h := s.hub()
		for _, version := range []string{"1.0.0", "1.1.0"} {
			h.publish("gaia", version, agentscript.Behaviour{AgentVersion: version})
			s.must(installGAIA...)
		}
		return s.agent("gaia")
	}
	t.Run("is not among the agents, and one that is there is moved", func(t *testing.T) {
		s := newScratch(t)
		gaia, inner := upgrade(s), filepath.Join(s.paths.Agents(), ".gaiad")
		testkit.Equal(t, "it is among the agents", testkit.Exists(inner), false)
		want := s.agentFiles()
		s.must("stop")

		// The older layout, after a crash in the first step of a rollback.
		testkit.Check(t, os.Rename(s.hubWork(), inner))
		testkit.WriteFile(t, filepath.Join(inner, "gaia", "swap.json"),
			`{"format": 1, "folder": "gaia", "from": "previous", "outgoing": [".installed"], "incoming": [".installed"], "keep_old": true, "records": []}`)
		testkit.Check(t, os.Mkdir(filepath.Join(inner, "gaia", "old"), 0o700))
		testkit.Check(t, os.Rename(gaia.file(".installed"), filepath.Join(inner, "gaia", "old", ".installed")))
		s.must("start")
		testkit.Equal(t, "the files", s.agentFiles(), want)
		testkit.Equal(t, "it is among the agents", testkit.Exists(inner), false)
		s.must("hub", "rollback", "gaia")
		testkit.Equal(t, "the version", gaia.listed().PreviousVersion, "1.1.0")
	})
	t.Run("is on the agents' disk", func(t *testing.T) {
		onlyOn(t, "there is no second file system at hand", "linux")
		otherDisk, err := os.MkdirTemp("/dev/shm", "gaiad-test-")
		if err != nil {
			t.Skip(err)
		}
		t.Cleanup(func() { _ = os.RemoveAll(otherDisk) })
		s := newScratch(t)
		testkit.Check(t, os.MkdirAll(s.paths.State, 0o700))
		testkit.Check(t, os.Symlink(otherDisk, s.paths.Agents()))
		gaia := upgrade(s)
		s.must("hub", "rollback", "gaia")
		testkit.Equal(t, "the previous version", gaia.listed().PreviousVersion, "1.1.0")
	})
}
