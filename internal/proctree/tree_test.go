package proctree

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// TestMain lets this program be a keeper, and the members of a tree.
func TestMain(m *testing.M) {
	KeepIfAsked()
	switch os.Getenv(roleVariable) {
	case "":
		m.Run()
	case "fails":
		fmt.Print("its last words")
		os.Exit(7)
	case "parent":
		child := exec.Command(os.Args[0])
		child.Env = append(os.Environ(), roleVariable+"=child")
		if child.Start() == nil {
			fmt.Println(child.Process.Pid)
		}
		fallthrough
	default:
		time.Sleep(time.Hour)
	}
}

const roleVariable = "PROCTREE_TEST_ROLE"

func startTree(t *testing.T, role string) (*Tree, *testkit.Buffer) {
	t.Helper()
	self, err := os.Executable()
	testkit.Check(t, err)
	output := &testkit.Buffer{}
	tree, err := Start(Command{Args: []string{self}, Env: append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0"), Output: output})
	testkit.Check(t, err)
	t.Cleanup(func() { testkit.Check(t, tree.End()) })
	return tree, output
}

func startPair(t *testing.T) (tree *Tree, child proc.Process) {
	t.Helper()
	tree, output := startTree(t, "parent")
	testkit.Eventually(t, "the child has started", func() bool { return output.Has("\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(output.String()))
	testkit.Check(t, err)
	return tree, proc.Identify(pid)
}

func TestTheLeadersExitAndOutputAreReported(t *testing.T) {
	tree, output := startTree(t, "fails")
	testkit.Equal(t, "the reason", tree.ExitReason(), "exit status 7")
	testkit.Check(t, tree.End())
	testkit.Equal(t, "the output", output.String(), "its last words")
}

func TestAProgramThatCannotRunIsNamed(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing")
	_, err := Start(Command{Args: []string{missing}, Output: io.Discard})
	testkit.ErrorContains(t, err, "cannot run "+missing)
}

func TestEndingATreeEndsItsMembersAndNoOthers(t *testing.T) {
	for name, end := range map[string]func(*Tree) error{
		"End":  (*Tree).End,
		"Reap": func(tree *Tree) error { return Reap(tree.Leader, tree.Mark) },
	} {
		t.Run(name, func(t *testing.T) {
			tree, child := startPair(t)
			_, otherChild := startPair(t)
			testkit.Check(t, end(tree))
			testkit.Equal(t, "the leader lives", tree.Leader.Alive(), false)
			testkit.Equal(t, "its child lives", child.Alive(), false)
			testkit.Equal(t, "another tree's child lives", otherChild.Alive(), true)
		})
	}
}

func TestMembersAreTheLeaderAndItsDescendantsWithoutTheKeeper(t *testing.T) {
	tree, child := startPair(t)
	table, err := proc.Scan()
	testkit.Check(t, err)
	members := Members(table, tree.Leader.PID)
	testkit.Equal(t, "the leader and its child", slices.Contains(members, tree.Leader) && slices.Contains(members, child), true)
	if runtime.GOOS != "windows" { // where a console host may be a member too
		testkit.Equal(t, "members", len(members), 2)
	}
}
