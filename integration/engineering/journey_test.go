package engineering

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestEngineeringJourney(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t)
	secrets := []string{"hunter2 and more", "sk-" + strings.Repeat("k", 24), "ghp_" + strings.Repeat("g", 24), "MIIEvQIBADANBg"}
	log := testkit.WriteFile(t, filepath.Join(d.Dir, "log.txt"), "\ufeff\x1b[31mcut short\x1b[0m\r\npassword: "+secrets[0]+"\r\n"+
		secrets[1]+"\r\n-----BEGIN PRIVATE KEY-----\r\n"+secrets[3]+"\r\n-----END PRIVATE KEY-----\r\n")

	// Set up and pair.
	base := d.git(d.upstream, "rev-parse", "HEAD")
	setup := d.do("setup")
	testkit.Equal(t, "head", setup.Field("repository", "head"), `"`+base+`"`)
	testkit.Equal(t, "login", setup.Field("apps", "codex", "authenticated"), `"not_checked"`)
	claude := d.connect("claude")
	claude.must("connection_status", "").WantFields("connected", "true", "backend", `"claude"`, "protocol", "1")

	// Share and read.
	shown, shared := d.typing("SHARE", "share", "claude", "--summary", "Fails with "+secrets[2], "--context-file", log)
	id := shared.Want(0, "snapshot_available", "handoff_prompt").Text("id")
	first := claude.must("get_evidence", id, `"evidence_id": "1"`).Text("text")
	testkit.Equal(t, "evidence", first, "cut short\npassword: [hidden]\n[hidden]\n-----BEGIN PRIVATE KEY-----[hidden]-----END PRIVATE KEY-----\n")
	testkit.Contains(t, strings.ReplaceAll(shown, "\n| ", "\n"), first, "Fails with [hidden]", "Claude Code", "cannot be recalled")
	_, appended := d.typing("SHARE", "append", id, "--context-file", testkit.WriteFile(t, log, "again"))
	appended.Want(0).WantFields("revision", "2", "evidence", "", "schema", "")
	later := claude.must("get_context", id, `"after_seq": 1`).WantFields("next_seq", "2", "code_approved", "false", "worktree", "null")
	testkit.Equal(t, "later items", len(harness.Parse[[]struct{}](t, later.Field("evidence"))), 1)

	// Diagnose and approve.
	claude.must("report_diagnosis", id, `"report": "The limit is too low. I hold `+claude.token+`"`).WantFields("recorded", "true")
	testkit.Contains(t, claude.refusal("prepare_worktree", id, prepare), "approve-code "+id)
	shown, approved := d.typing("CODE", "approve-code", id)
	testkit.Contains(t, shown, "The limit is too low.", "not verified")
	approved.Want(0).WantFields("code_approved", "true", "revision", "4")

	// Get the worktree.
	testkit.Contains(t, claude.refusal("prepare_worktree", id, prepare), "from revision 3 to 4")
	testkit.Equal(t, "worktrees after two refusals", namesIn(filepath.Join(d.cache, "worktrees")), "")
	worktree := claude.must("prepare_worktree", id, `"operation_id": "first", "expected_revision": 4`).
		WantFields("branch", `"gaia/engineering-`+id+`"`, "base_commit", `"`+base+`"`)
	testkit.Equal(t, "the same operation again", claude.must("prepare_worktree", id, prepare).Body, worktree.Body)
	testkit.Equal(t, "path", worktree.Text("path"), filepath.Join(d.cache, "worktrees", id))
	testkit.Equal(t, "a daemon was started", testkit.Exists(d.Paths.Host), false)

	// Preview, with the coding app's word kept apart from what ran.
	fix := d.commit(worktree.Text("path"), "agent.py", "limit = 2\n")
	claude.must("register_preview", id, `"target": "agent", "commit": "`+base+`", "instructions": "Read agent.py"`).
		WantFields("revision", "1", "verification", `"reported"`, "process_owner", `"coding_app"`)
	d.do("preview", "start", id, "--", "cat", "agent.py")
	ran := d.awaitPreviewEnd(id)
	run := ran.Runs[0]
	testkit.Equal(t, "what ran", run.Commit+" "+run.Verification+" "+run.Outcome, fix+" observed exit status 0")
	testkit.Equal(t, "dirty", run.Dirty, false)
	testkit.Equal(t, "its output", testkit.ReadFile(t, ran.Log), "limit = 2\n")

	// Report and revoke.
	claude.must("report_result", id, `"report": "Fixed in `+fix+`"`).WantFields("verification", `"reported"`)
	testkit.Contains(t, d.do("status", id).Field("results"), "Fixed in "+fix, "reported")
	testkit.Contains(t, d.do("list").Body, id, "claude", "result", "Fails with [hidden]")
	testkit.Equal(t, "revoked", d.do("revoke", id).Field("grant", "revoked"), "true")
	testkit.Contains(t, claude.refusal("get_context", id), "revoked")

	stored := contentOf(t, filepath.Join(d.root, "jobs")) + shared.Body
	for _, secret := range append(secrets, claude.token) {
		testkit.Equal(t, secret+" is stored or printed", strings.Contains(stored, secret), false)
	}
}
