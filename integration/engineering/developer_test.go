package engineering

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"gaiad/engineering"
	"gaiad/engineering/repo"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// developer is a scratch user whose git finds a local repository under the official address, and can reach no other.
type developer struct {
	*harness.Scratch
	t                     *testing.T
	root, cache, upstream string
}

func newDeveloper(t *testing.T) *developer {
	harness.NeedTool(t, "git", "install git")
	s := harness.NewScratch(t)
	d := &developer{
		Scratch: s, t: t, upstream: filepath.Join(s.Dir, "upstream"),
		root: filepath.Join(s.Paths.Root, "engineering"), cache: filepath.Join(s.Paths.Root, "cache", "engineering"),
	}
	s.Setenv("GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file:http")
	d.serveRepositoryFrom(d.upstream)
	d.git(s.Dir, "init", "--quiet", d.upstream)
	testkit.WriteFile(t, filepath.Join(d.upstream, ".gitignore"), "build/\n")
	d.commit(d.upstream, "agent.py", "limit = 1\n")
	return d
}

func (d *developer) serveRepositoryFrom(address string) {
	testkit.WriteFile(d.t, filepath.Join(d.Paths.User, ".gitconfig"),
		fmt.Sprintf("[user]\nname = Test\nemail = test@example.test\n[url %q]\ninsteadOf = %s\n", filepath.ToSlash(address), repo.Remote))
}

func (d *developer) git(dir string, args ...string) string {
	d.t.Helper()
	got := d.Begin(d.CommandOf("git", append([]string{"-C", dir}, args...)...)).Wait()
	if got.Code != 0 {
		d.t.Fatalf("git %v: %s", args, got.Stderr)
	}
	return strings.TrimSpace(got.Stdout)
}

func (d *developer) commit(dir, file, content string) string {
	testkit.WriteFile(d.t, filepath.Join(dir, file), content)
	d.git(dir, "add", "--all")
	d.git(dir, "commit", "--quiet", "--message", "Change "+file)
	return d.git(dir, "rev-parse", "HEAD")
}

func verb(args ...string) []string {
	return append([]string{"engineering", "--developer-mode"}, args...)
}

func (d *developer) do(args ...string) harness.Reply {
	d.t.Helper()
	return harness.Reply{T: d.t, Body: d.Must(verb(args...)...)}
}

// typing runs a verb at a terminal, and returns what was shown before the answer and what was printed after it.
func (d *developer) typing(word string, args ...string) (shown string, printed harness.Reply) {
	d.t.Helper()
	got := d.RunAtTerminal("to go on:", word, verb(args...)...)
	shown, after, _ := strings.Cut(strings.ReplaceAll(got.Stdout, "\r\n", "\n"), "to go on: "+word+"\n")
	return shown, harness.Reply{T: d.t, Status: got.Code, Body: after}
}

func agree(context.Context, string, string) error { return nil }

// store does what needs a person at a terminal, for the tests that are not about consent.
func (d *developer) store() *engineering.Store {
	store, err := engineering.Open(engineering.Options{DeveloperMode: true, Root: d.root, Paths: d.Paths, Program: d.Program})
	testkit.Check(d.t, err)
	return store
}

func (d *developer) share(backend engineering.Backend) (id string) {
	status, err := d.store().Share(d.t.Context(), backend, "Answers are cut short", "the evidence", agree)
	testkit.Check(d.t, err)
	return harness.Parse[string](d.t, string(status["id"]))
}

// approvedJob is at revision 3.
func (d *developer) approvedJob(a *app) (id string) {
	id = d.share(engineering.Claude)
	a.must("report_diagnosis", id, `"report": "The limit is too low."`)
	_, err := d.store().ApproveCode(d.t.Context(), id, agree)
	testkit.Check(d.t, err)
	return id
}

const prepare = `"operation_id": "first", "expected_revision": 3`

func (d *developer) jobWithWorktree(a *app) (id, worktree string) {
	id = d.approvedJob(a)
	return id, a.must("prepare_worktree", id, prepare).Text("path")
}

func (d *developer) recordOf(id string) string { return filepath.Join(d.root, "jobs", id, "job.json") }

func (d *developer) edit(id, old, replacement string) {
	text := testkit.ReadFile(d.t, d.recordOf(id))
	testkit.Contains(d.t, text, old)
	testkit.WriteFile(d.t, d.recordOf(id), strings.Replace(text, old, replacement, 1))
}

func (d *developer) expire(id string) {
	d.edit(id, harness.JSONFile(d.t, d.recordOf(id)).Field("grant"), `{"mode": "snapshot", "expires_at": 946684800.5, "revoked": false}`)
}

// contentOf is every file below dir, with its name.
func contentOf(t *testing.T, dir string) string {
	var all strings.Builder
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			all.WriteString(path + "\n" + testkit.ReadFile(t, path))
		}
		return err
	}))
	return all.String()
}

func namesIn(dir string) string {
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return strings.Join(names, " ")
}

// app is a coding app: the SDK's client, running the bridge as the pairing's file says.
type app struct {
	*mcp.ClientSession
	t      *testing.T
	token  string
	bridge *os.Process
}

func (d *developer) connect(backend string) *app {
	type server struct {
		Command string
		Args    []string
		Env     map[string]string
	}
	file := harness.JSONFile(d.t, d.do("connect", backend).Text("configuration_file"))
	config := harness.Parse[server](d.t, file.Field("mcpServers", "gaia-engineering"))
	var env []string
	for name, value := range config.Env {
		env = append(env, name+"="+value)
	}
	a := d.runBridge(env, config.Command, config.Args...)
	a.token = config.Env["GAIA_ENGINEERING_TOKEN"]
	return a
}

func (d *developer) runBridge(env []string, program string, args ...string) *app {
	cmd := d.CommandOf(program, args...)
	cmd.Env = slices.Concat(cmd.Env, env)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(d.t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	testkit.Check(d.t, err)
	d.t.Cleanup(func() { _ = session.Close() })
	return &app{ClientSession: session, t: d.t, bridge: cmd.Process}
}

// try takes the arguments besides job_id as JSON members.
func (a *app) try(tool, id string, members ...string) (*mcp.CallToolResult, error) {
	if id != "" {
		members = append(members, fmt.Sprintf(`"job_id": %q`, id))
	}
	return a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage("{" + strings.Join(members, ",") + "}")})
}

func (a *app) call(wantError bool, tool, id string, members ...string) string {
	a.t.Helper()
	result, err := a.try(tool, id, members...)
	testkit.Check(a.t, err)
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError != wantError {
		a.t.Fatalf("%s: isError is %t: %s", tool, result.IsError, text)
	}
	return text
}

func (a *app) must(tool, id string, members ...string) harness.Reply {
	a.t.Helper()
	return harness.Reply{T: a.t, Body: a.call(false, tool, id, members...)}
}

func (a *app) refusal(tool, id string, members ...string) string {
	a.t.Helper()
	return a.call(true, tool, id, members...)
}
