package machine

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const (
	mib         = 1 << 20
	cgroupLimit = 1024 * mib
)

// cgroup is a child of the test's own, with a memory limit.
type cgroup struct {
	t                 *testing.T
	folder, takenName string
}

func newCgroup(t *testing.T) cgroup {
	own := testkit.ReadFile(t, "/proc/self/cgroup")
	mount, limitFile, takenName := "/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"
	found := regexp.MustCompile(`(?m)^\d+:memory:(.*)`).FindStringSubmatch(own)
	if found == nil {
		mount, limitFile, takenName = "/sys/fs/cgroup", "memory.max", "anon"
		found = regexp.MustCompile(`(?m)^0::(.*)`).FindStringSubmatch(own)
	}
	if found == nil {
		t.Skip("this process is in no memory cgroup")
	}
	folder, err := os.MkdirTemp(filepath.Join(mount, found[1]), "gaiad-test-")
	if err != nil {
		t.Skipf("cannot make a cgroup: %v", err)
	}
	t.Cleanup(func() {
		testkit.Eventually(t, "the cgroup is removed", func() bool { return os.Remove(folder) == nil })
	})
	if err := os.WriteFile(filepath.Join(folder, limitFile), fmt.Append(nil, cgroupLimit), 0o600); err != nil {
		t.Skipf("cannot limit a cgroup's memory: %v", err)
	}
	return cgroup{t, folder, takenName}
}

// command runs a program in the cgroup.
func (c cgroup) command(s *harness.Scratch, args ...string) *exec.Cmd {
	return s.CommandOf("/bin/sh", append([]string{"-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, c.folder}, args...)...)
}

// fill starts a program that takes all but so many bytes. It keeps them, as nobody reads what it writes.
func (c cgroup) fill(s *harness.Scratch, leaving int) {
	stat := testkit.ReadFile(c.t, filepath.Join(c.folder, "memory.stat"))
	taken, err := strconv.Atoi(regexp.MustCompile(`(?m)^` + c.takenName + ` (\d+)`).FindStringSubmatch(stat)[1])
	testkit.Check(c.t, err)
	cmd := c.command(s, "dd", "if=/dev/zero", "count=1", fmt.Sprint("bs=", cgroupLimit-taken-leaving))
	_, err = cmd.StdoutPipe()
	testkit.Check(c.t, err)
	testkit.Check(c.t, cmd.Start())
	c.t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}

func TestIdleModelsGiveWayToAProgramThatNeedsTheMemory(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	group := newCgroup(t)
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{MaxLoaded: 2, Models: []script.Model{
		{ID: "kept", Labels: []string{"chat"}, Downloaded: true, ResidentMiB: 200},
		{ID: "other", Labels: []string{"chat"}, Downloaded: true, ResidentMiB: 200},
	}})
	testkit.Equal(t, "the exit code of start", s.Begin(group.command(s, s.Program, "start")).Wait().Code, 0)
	s.Must("models", "load", "kept", "--keep")
	s.Must("models", "load", "other")
	s.AwaitEvents("routine", "with models loaded: 2")

	group.fill(s, 60*mib)
	s.AwaitLog("unloaded other: other programs have taken", "the cgroup", "of its 1.0 GiB left")
	awaitLoaded(t, server, 1)

	group.fill(s, 60*mib)
	s.AwaitLog("unloaded kept: other programs have taken")
	testkit.Contains(t, s.Must("ps"), "kept, not loaded")
}
