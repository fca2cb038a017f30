package hub

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/testkit"
)

func TestHubOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	h, gaia := s.Hub(), s.Agent("gaia")
	unshare := harness.NeedTool(t, "unshare", "install util-linux")
	if output, err := exec.Command(unshare, "-rm", "true").CombinedOutput(); err != nil {
		t.Skipf("no private mounts here: %s", output)
	}
	// Only the daemon sees the small disk, which has room for one version and a half.
	first := h.Publish("gaia", "1.0.0", agentscript.Behaviour{})
	h.List("gaia", "1.0.0", `, "requirements": {"min_disk_gb": 0}`, first)
	testkit.Check(t, os.MkdirAll(s.Paths.Agents(), 0o700))
	started := s.Begin(s.CommandOf(unshare, "-rm", "sh", "-c", `mount -t tmpfs -o size=$1 tmpfs "$2" && exec "$3" start`,
		"sh", strconv.Itoa(first.Size*3/2), s.Paths.Agents(), s.Program)).Wait()
	testkit.Equal(t, "starting: "+started.Stderr, started.Code, 0)
	s.Must(installGAIA...)
	gaia.Ensure()
	s.Paths.State = fmt.Sprintf("/proc/%d/root%s", s.Record().PID, s.Paths.State)
	testkit.Contains(t, s.AgentFiles(), "gaia/.installed")

	second := h.Publish("gaia", "1.1.0", agentscript.Behaviour{})
	gaia.WantRefused(installGAIA, "not enough disk space", "is needed and", "free some")
	testkit.Equal(t, "downloads", len(h.Seen("/"+second.Path)), 0)

	// With no size given anywhere, the disk really fills up.
	h.Handle("/"+second.Path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(second.Content) })
	second.Size = 0
	h.List("gaia", "1.1.0", "", second)
	gaia.WantRefused(installGAIA, "not enough disk space", "free some")
	testkit.Equal(t, "the answer", gaia.Query("hi").Last().Type, "final")
}
