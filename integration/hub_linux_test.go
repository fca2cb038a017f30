package integration

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func TestHubOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	h, gaia := s.hub(), s.agent("gaia")
	unshare := needTool(t, "unshare", "install util-linux")
	if output, err := exec.Command(unshare, "-rm", "true").CombinedOutput(); err != nil {
		t.Skipf("no private mounts here: %s", output)
	}
	// Only the daemon sees the small disk, which has room for one version and a half.
	first := h.publish("gaia", "1.0.0", agentscript.Behaviour{})
	h.list("gaia", "1.0.0", `, "requirements": {"min_disk_gb": 0}`, first)
	testkit.Check(t, os.MkdirAll(s.paths.Agents(), 0o700))
	started := s.begin(s.commandOf(unshare, "-rm", "sh", "-c", `mount -t tmpfs -o size=$1 tmpfs "$2" && exec "$3" start`,
		"sh", strconv.Itoa(first.Size*3/2), s.paths.Agents(), s.program)).wait()
	testkit.Equal(t, "starting: "+started.stderr, started.code, 0)
	s.must(installGAIA...)
	gaia.ensure()
	s.paths.State = fmt.Sprintf("/proc/%d/root%s", s.record().PID, s.paths.State)
	testkit.Contains(t, s.agentFiles(), "gaia/.installed")

	second := h.publish("gaia", "1.1.0", agentscript.Behaviour{})
	gaia.wantRefused(installGAIA, "not enough disk space", "is needed and", "free some")
	testkit.Equal(t, "downloads", len(h.seen("/"+second.Path)), 0)

	// With no size given anywhere, the disk really fills up.
	h.handle("/"+second.Path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(second.content) })
	second.Size = 0
	h.list("gaia", "1.1.0", "", second)
	gaia.wantRefused(installGAIA, "not enough disk space", "free some")
	testkit.Equal(t, "the answer", gaia.query("hi").last().Type, "final")
}

// TestHubSurvivesAKillAtEveryStep kills the daemon right after its first change to a folder, then after its
// second, and so on until the command gets through. Each time the next daemon must find a whole version.
func TestHubSurvivesAKillAtEveryStep(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, method, route, body string
		before                    []string // the versions installed first, in order
		outcomes                  []string // the version and the previous one: before the change, then after it
	}{
		{"first install", "POST", "/install", `{"version": "1.0.0"}`, nil, []string{"", "1.0.0/"}},
		{"upgrade", "POST", "/install", `{"version": "3.0.0"}`, []string{"1.0.0", "2.0.0"}, []string{"2.0.0/1.0.0", "3.0.0/2.0.0"}},
		{"failed upgrade", "POST", "/install", `{"version": "4.0.0"}`, []string{"1.0.0"}, []string{"1.0.0/"}},
		{"rollback", "POST", "/rollback", "", []string{"1.0.0", "2.0.0"}, []string{"2.0.0/1.0.0", "1.0.0/2.0.0"}},
		{"uninstall", "DELETE", "", "", []string{"1.0.0", "2.0.0"}, []string{"2.0.0/1.0.0", ""}},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := newScratchOf(t, releaseProgram(t))
			h, gaia := s.hub(), s.agent("gaia")
			for _, version := range []string{"1.0.0", "2.0.0", "3.0.0"} {
				h.publish("gaia", version, agentscript.Behaviour{})
			}
			h.publish("gaia", "4.0.0", agentscript.Behaviour{APIVersion: "3.0"})
			s.start()
			var seen []string
			for step, killed := 1, true; killed && !t.Failed(); step++ {
				if len(seen) == 0 || seen[len(seen)-1] != c.outcomes[0] {
					gaia.reinstall(c.before)
				}
				_ = os.RemoveAll(s.hubWork() + "/gaia/download") // so that each round takes the same steps
				killed = killAtStep(t, s.record().PID, step, func() { gaia.change(c.method, c.route, c.body) })
				s.start()
				outcome := gaia.wholeVersion()
				if !slices.Contains(c.outcomes, outcome) {
					t.Errorf("after a kill at step %d there is %q:\n%s", step, outcome, s.agentFiles())
				}
				seen = append(seen, outcome)
			}
			if t.Logf("%d steps", len(seen)-1); len(seen) < 6 || seen[len(seen)-1] != c.outcomes[len(c.outcomes)-1] {
				t.Errorf("the outcomes were %q", seen)
			}
		})
	}
}

// change asks for a change and waits for its end, or the daemon's.
func (a *agent) change(method, route, body string) {
	daemon := a.s.client()
	if response, err := loopback.Client.Do(a.s.request(method, "/host/v1/agents/"+a.id+route, body)); err == nil {
		_ = response.Body.Close()
	}
	if route == "/install" {
		_, _ = daemon.AwaitInstall(a.s.t.Context(), a.id, func(client.InstallStatus) {})
	}
}

func (a *agent) reinstall(versions []string) {
	a.change(http.MethodDelete, "", "")
	for _, version := range versions {
		a.change(http.MethodPost, "/install", `{"version": "`+version+`"}`)
	}
	if len(versions) > 0 {
		a.ensure()
	}
}

// wholeVersion is "version/previous", or "" if there is none. The program, its record and its description must agree.
func (a *agent) wholeVersion() string {
	t, files := a.s.t, a.s.agentFiles()
	for line := range strings.Lines(files) {
		if strings.HasPrefix(line, "../host/gaiad-hub/") && !strings.Contains(line, "/download/") && !strings.Contains(line, "/previous/") {
			t.Errorf("left behind: %s", line)
		}
	}
	catalog, err := a.s.client().Catalog(t.Context(), client.CatalogRequest{InstalledOnly: true})
	testkit.Check(t, err)
	if len(catalog.Agents) == 0 {
		testkit.Equal(t, "parts of a version are left", testkit.Exists(a.file()) || strings.Contains(files, "/previous/"), false)
		return ""
	}
	version, previous := a.serving(), catalog.Agents[0].PreviousVersion
	testkit.Equal(t, "the recorded version", *catalog.Agents[0].InstalledVersion, version)
	testkit.Equal(t, "the description", testkit.ReadFile(t, a.file("gaia-agent.yaml")), "version: "+version)
	testkit.Equal(t, "the previous version is whole", strings.Count(files, "/previous/") == 3, previous != "")
	return version + "/" + previous
}

// killAtStep traces the daemon while work runs, and kills it once it has made, renamed or removed
// something step times. It reports whether it got that far. Either way the daemon is dead afterwards.
func killAtStep(t *testing.T, pid, step int, work func()) (killed bool) {
	attached, ended := make(chan error), make(chan bool)
	go func() {
		runtime.LockOSThread() // a tracer is a thread
		defer runtime.UnlockOSThread()
		err := traceThreads(pid)
		if attached <- err; err == nil {
			ended <- killAfterChanges(pid, step)
		}
	}()
	if err := <-attached; errors.Is(err, unix.EPERM) && os.Getenv("GAIAD_TEST_NEED_TOOLS") == "" {
		t.Skip("ptrace is not allowed here")
	} else if err != nil {
		t.Fatal(err)
	}
	daemon, _ := proc.Find(pid)
	work()
	_ = daemon.Kill()
	killed = <-ended
	daemon.EndsWithin(testkit.Patience)
	return killed
}

func traceThreads(pid int) error {
	for traced, more := map[int]bool{}, true; more; {
		more = false
		threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			if traced[id] {
				continue
			}
			_, _, failure := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(id), 0, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACECLONE, 0, 0)
			if failure != 0 && id == pid { // a later thread may be traced already, through the one that made it
				return failure
			}
			_ = unix.PtraceInterrupt(id)
			traced[id], more = true, true
		}
	}
	return nil
}

// killAfterChanges runs the traced threads until they are gone. The daemon leads its own process group.
func killAfterChanges(pid, steps int) (killed bool) {
	changing := map[int]bool{}
	for {
		var status unix.WaitStatus
		thread, err := unix.Wait4(-pid, &status, unix.WALL, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || (thread == pid && !status.Stopped()) {
			return steps <= 0
		}
		signal := 0
		switch stop := status.StopSignal(); {
		case stop == unix.SIGTRAP|0x80:
			var call struct { // ptrace_syscall_info
				op    uint8
				_     [23]byte
				value int64 // its number on entry, and its result on exit
			}
			_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
			if call.op == unix.PTRACE_SYSCALL_INFO_EXIT && changing[thread] && call.value == 0 {
				if steps--; steps == 0 {
					_ = unix.Kill(pid, unix.SIGKILL)
				}
			}
			changing[thread] = call.op == unix.PTRACE_SYSCALL_INFO_ENTRY &&
				slices.Contains([]int64{unix.SYS_MKDIRAT, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_UNLINKAT}, call.value)
		case stop != unix.SIGTRAP:
			signal = int(stop)
		}
		_ = unix.PtraceSyscall(thread, max(signal, 0))
	}
}
