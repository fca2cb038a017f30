//go:build unix

package proctree

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func TestReapEndsAnOrphanWhoseMarkCannotBeRead(t *testing.T) {
	output := &testkit.Buffer{}
	// The shell stands for an agent that has outlived its keeper.
	agent := Command{Env: append(os.Environ(), markVariable+"=mark"), Output: output}.
		cmd("/bin/sh", "-c", `echo "$(env -i /bin/sh -c 'sleep 600 >/dev/null 2>&1 & echo $!')"; exec sleep 600`)
	testkit.Check(t, proc.StartDetached(agent))
	defer func() { _ = agent.Wait() }()
	leader := proc.Identify(agent.Process.Pid)
	defer func() { _ = leader.Kill() }()
	testkit.Eventually(t, "the orphan has started", func() bool { return output.Has("\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(output.String()))
	testkit.Check(t, err)
	orphan := proc.Identify(pid)
	defer func() { _ = orphan.Kill() }()

	testkit.Equal(t, "the orphan lives at first", orphan.Alive(), true)
	testkit.Check(t, Reap(leader, "mark"))
	testkit.Equal(t, "the orphan lives", orphan.Alive(), false)
}
