package engineering

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestEngineeringConsent(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t)
	share := []string{"share", "codex", "--summary", "a", "--context-file", testkit.WriteFile(t, filepath.Join(d.Dir, "log.txt"), "b")}
	t.Run("nothing works without the flag", func(*testing.T) {
		d.Setenv("GAIA_DEVELOPER_MODE=1")
		d.Fails(1, []string{"engineering", "connect", "codex"}, "--developer-mode")
		d.Fails(1, []string{"mcp", "engineering", "--backend", "codex"}, "--developer-mode")
		d.Fails(2, []string{"engineering", "connect", "codex", "--dev"}, "unknown flag")
	})
	t.Run("neither a pipe nor a flag stands for a person", func(t *testing.T) {
		piped := d.RunWithInput("SHARE\n", verb(share...)...)
		testkit.Equal(t, "exit", piped.Code, 1)
		testkit.Contains(t, piped.Stderr, "terminal")
		d.Fails(2, verb(append(share, "--yes")...), "unknown flag")
	})
	t.Run("only the word itself agrees", func(t *testing.T) {
		harness.OnlyOn(t, "there is no pty module", "linux", "darwin")
		_, refused := d.typing("yes", share...)
		refused.Want(1, "nothing has changed")
	})
	testkit.Equal(t, "a folder was made", testkit.Exists(d.Paths.Root), false)
}

func TestEngineeringAccess(t *testing.T) {
	t.Parallel()
	calls := map[string][]string{
		"get_context":      nil,
		"get_evidence":     {`"evidence_id": "1"`},
		"report_diagnosis": {`"report": "a"`},
		"prepare_worktree": {prepare},
		"register_preview": {`"target": "tui", "instructions": "a", "commit": "` + strings.Repeat("a", 40) + `"`},
		"report_result":    {`"report": "a"`},
	}
	unpair := func(d *developer, _ string) {
		clients := filepath.Join(d.root, "clients")
		testkit.Check(d.t, errors.Join(os.Remove(filepath.Join(clients, "claude.json")), os.Remove(filepath.Join(clients, "claude.auth.json"))))
	}
	for _, c := range []struct {
		name, want string
		cut        func(d *developer, id string)
	}{
		{"another backend's job", "not shared with Claude Code", func(d *developer, id string) { d.edit(id, `"claude"`, `"codex"`) }},
		{"an expired grant", "is expired", (*developer).expire},
		{"a revoked grant", "is revoked", func(d *developer, id string) { d.do("revoke", id) }},
		{"a deleted pairing", "is not paired", unpair},
		{"a replaced pairing", "not the token", func(d *developer, id string) { unpair(d, id); d.do("connect", "claude") }},
		{"a damaged record", "repair it", func(d *developer, id string) { d.edit(id, "{", "") }},
	} {
		t.Run(c.name+" is refused on a live connection", func(t *testing.T) {
			t.Parallel()
			d := newDeveloper(t)
			d.do("setup")
			claude := d.connect("claude")
			id, _ := d.jobWithWorktree(claude)
			c.cut(d, id)
			before := contentOf(t, d.root)
			for tool, members := range calls {
				testkit.Contains(t, claude.refusal(tool, id, members...), c.want)
			}
			if strings.HasSuffix(c.name, "pairing") {
				testkit.Contains(t, claude.refusal("connection_status", ""), c.want)
			}
			testkit.Equal(t, "the files", contentOf(t, d.root), before)
		})
	}
}

func TestEngineeringBridge(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t)
	claude, id := d.connect("claude"), d.share("claude")
	bridge := []string{"mcp", "engineering", "--developer-mode", "--backend"}

	t.Run("it has GAIA's name and tools, and no others", func(t *testing.T) {
		listed, err := claude.ListTools(t.Context(), nil)
		testkit.Check(t, err)
		names := []string{claude.InitializeResult().ServerInfo.Name}
		for _, tool := range listed.Tools {
			names = append(names, tool.Name)
		}
		testkit.Equal(t, "names", strings.Join(names, " "), "gaia-engineering connection_status get_context get_evidence prepare_worktree register_preview report_diagnosis report_result")
	})
	t.Run("another paired app cannot read the job", func(t *testing.T) {
		testkit.Contains(t, d.connect("codex").refusal("get_context", id), "not shared with Codex")
	})
	t.Run("it does not start without its own token", func(t *testing.T) {
		testkit.Equal(t, "stdout", d.Fails(1, append(bridge, "claude"), "no pairing token").Stdout, "")
		d.do("connect", "codex")
		d.Fails(1, append(bridge, "claude", "--pairing-file", filepath.Join(d.root, "clients", "codex.json")), "not the token")
	})
	t.Run("bad arguments are refused", func(t *testing.T) {
		for _, c := range [][4]string{
			{"get_context", "../" + id, `"after_seq": 0`, "32 lower-case hex"},
			{"get_context", id, `"after_seq": -1`, "0 or more"},
			{"get_evidence", id, `"evidence_id": "2"`, "no evidence"},
			{"report_result", id, `"report": " "`, "blank"},
			{"report_result", id, `"report": "` + strings.Repeat("a ", 70_000) + `"`, "128 KiB"},
			{"report_result", id, `"report": "a", "verification": "verified"`, "verification"},
			{"prepare_worktree", id, `"operation_id": "", "expected_revision": 1`, "1 to 100"},
			{"register_preview", id, `"target": "web", "commit": "", "instructions": "a"`, "agent, tui or webui"},
			{"register_preview", id, `"target": "tui", "commit": "abc1234", "instructions": "a"`, "full hash"},
			{"register_preview", id, `"target": "tui", "instructions": "a", "commit": "` + strings.Repeat("a", 40) + `"`, "no worktree"},
		} {
			testkit.Contains(t, claude.refusal(c[0], c[1], c[2]), c[3])
		}
		d.do("status", id).WantFields("revision", "1")
	})
	t.Run("the command that connect prints works, and has no token", func(t *testing.T) {
		harness.OnlyOn(t, "the test pastes it into sh", "linux", "darwin")
		printed := d.Run(verb("connect", "claude")...)
		testkit.Equal(t, "the token is printed", strings.Contains(printed.Stdout+printed.Stderr, claude.token), false)
		add := harness.Reply{T: t, Body: printed.Stdout}.Text("add_command")
		testkit.Contains(t, printed.Stderr, add)
		command, _ := strings.CutPrefix(add, "claude mcp add --scope user gaia-engineering -- ")
		d.runBridge(nil, "sh", "-c", "exec "+command).must("get_context", id)
	})
	t.Run("it and the commands work under the name gaia", func(t *testing.T) {
		gaia := filepath.Join(d.Dir, "bin", harness.ExeName("gaia"))
		d.Install(d.Program, gaia)
		testkit.Contains(t, d.Begin(d.CommandOf(gaia, verb("status", id)...)).Wait().Stdout, "Answers are cut short")
		d.runBridge([]string{"GAIA_ENGINEERING_TOKEN=" + claude.token}, gaia, append(bridge, "claude")...).must("get_context", id)
	})
	t.Run("open gives an empty folder, and a prompt with only the id", func(t *testing.T) {
		if runtime.GOOS == "darwin" {
			t.Skip("it would open the real app")
		}
		folder := filepath.Join(d.root, "handoffs", id)
		opened := d.do("open", id).WantFields("state", `"unsupported"`, "task_created", "false")
		testkit.Equal(t, "directory", opened.Text("directory"), folder)
		testkit.Equal(t, "it exists and is empty", testkit.Exists(folder) && namesIn(folder) == "", true)
		testkit.Contains(t, opened.Text("prompt"), id)
		testkit.Equal(t, "the summary is in it", strings.Contains(opened.Body, "cut short"), false)
	})
}

// otherWriter changes a job as the flagship does: under flock, with Python's JSON, through a rename.
const otherWriter = `
import fcntl, json, os, sys
folder, count = sys.argv[1], int(sys.argv[2])
print("ready", flush=True)
for n in range(count):
    while len(json.load(open(folder + "/job.json"))["results"]) < n: pass
    with open(folder + "/job.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job = json.load(open(folder + "/job.json"))
        job["revision"] += 1
        job["grant"]["later_count"] = job["grant"].get("later_count", 0) + 1
        with open(folder + "/next", "w") as out: json.dump(job, out)
        os.replace(folder + "/next", folder + "/job.json")
`

func TestEngineeringSharesAJobWithAnotherWriter(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "the other writer uses flock", "linux", "darwin")
	const changes = 40
	d := newDeveloper(t)
	claude, id := d.connect("claude"), d.share("claude")
	other := d.Begin(d.CommandOf(harness.RealPython(t), "-c", otherWriter, filepath.Dir(d.recordOf(id)), fmt.Sprint(changes)))
	other.AwaitOutput("ready", 1)
	for range changes {
		claude.must("report_result", id, `"report": "a"`)
	}
	testkit.Equal(t, "the other writer", other.Wait(), harness.Result{Stdout: "ready\n"})
	status := d.do("status", id).WantFields("revision", fmt.Sprint(1+2*changes))
	testkit.Equal(t, "its field", status.Field("grant", "later_count"), fmt.Sprint(changes))
}
