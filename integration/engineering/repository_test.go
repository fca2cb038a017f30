package engineering

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/engineering"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func (d *developer) clone() string { return filepath.Join(d.cache, "repos", "gaia.git") }

// each runs a claim for a developer of its own.
func each(t *testing.T, claim string, test func(*testing.T, *developer)) {
	t.Run(claim, func(t *testing.T) {
		t.Parallel()
		test(t, newDeveloper(t))
	})
}

func TestEngineeringSetup(t *testing.T) {
	t.Parallel()
	each(t, "without git it makes nothing", func(t *testing.T, d *developer) {
		d.Setenv("PATH=" + d.Dir)
		d.Fails(1, verb("setup"), "git was not found")
		testkit.Equal(t, "a folder was made", testkit.Exists(d.Paths.Root), false)
	})
	each(t, "without a network it leaves no clone, and keeps one that it has", func(t *testing.T, d *developer) {
		down := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
		defer down.Close()
		d.serveRepositoryFrom(down.URL)
		d.Fails(1, verb("setup"), "cannot download", "check the network")
		testkit.Equal(t, "repos", namesIn(filepath.Dir(d.clone())), "")
		d.serveRepositoryFrom(d.upstream)
		d.do("setup")
		before := d.git(d.clone(), "for-each-ref")
		d.serveRepositoryFrom(down.URL)
		d.Fails(1, verb("setup"), "cannot download")
		testkit.Equal(t, "refs", d.git(d.clone(), "for-each-ref"), before)
	})
	each(t, "git asks for no password", func(_ *testing.T, d *developer) {
		locked := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		}))
		defer locked.Close()
		d.serveRepositoryFrom(locked.URL)
		d.Setenv("GIT_ASKPASS=echo")
		d.Fails(1, verb("setup"), "terminal prompts disabled")
	})
	each(t, "a clone of something else is refused", func(_ *testing.T, d *developer) {
		d.do("setup")
		d.git(d.clone(), "remote", "set-url", "origin", d.upstream)
		d.Fails(1, verb("setup"), "is not a clone of")
	})
	each(t, "a link in place of the cache is refused", func(t *testing.T, d *developer) {
		harness.OnlyOn(t, "making a link needs a privilege", "linux", "darwin")
		target := t.TempDir()
		testkit.Check(t, errors.Join(os.MkdirAll(filepath.Dir(d.cache), 0o700), os.Symlink(target, d.cache)))
		d.Fails(1, verb("setup"), "symbolic link")
		testkit.Equal(t, "behind the link", namesIn(target), "")
	})
}

func TestEngineeringWorktree(t *testing.T) {
	t.Parallel()
	const again = `"operation_id": "second", "expected_revision": 4`
	each(t, "it needs the clone", func(t *testing.T, d *developer) {
		claude := d.connect("claude")
		id := d.approvedJob(claude)
		testkit.Contains(t, claude.refusal("prepare_worktree", id, prepare), "--developer-mode setup")
		d.do("status", id).WantFields("revision", "3", "worktree", "null")
	})
	each(t, "a deleted one comes back with its commits, on the base that was pinned", func(t *testing.T, d *developer) {
		base, claude := d.do("setup").Field("repository", "head"), d.connect("claude")
		id, worktree := d.jobWithWorktree(claude)
		fix, newer := d.commit(worktree, "agent.py", "limit = 2\n"), d.commit(d.upstream, "new.py", "")
		testkit.Contains(t, d.do("setup").Body, newer)
		testkit.Check(t, os.RemoveAll(worktree))
		claude.must("prepare_worktree", id, again).WantFields("base_commit", base)
		testkit.Equal(t, "head", d.git(worktree, "rev-parse", "HEAD"), fix)
	})
	each(t, "it is not reused on another branch, in another repository or through a link", func(t *testing.T, d *developer) {
		d.do("setup")
		claude := d.connect("claude")
		id, worktree := d.jobWithWorktree(claude)
		d.git(worktree, "switch", "--create", "other")
		testkit.Contains(t, claude.refusal("prepare_worktree", id, again), "no longer on the branch")
		testkit.Check(t, os.Rename(worktree, worktree+".moved"))
		d.git(d.Dir, "init", worktree)
		testkit.Contains(t, claude.refusal("prepare_worktree", id, again), "is not a worktree of")
		harness.OnlyOn(t, "making a link needs a privilege", "linux", "darwin")
		testkit.Check(t, errors.Join(os.RemoveAll(worktree), os.Symlink(worktree+".moved", worktree)))
		testkit.Contains(t, claude.refusal("prepare_worktree", id, again), "symbolic link")
	})
}

func TestEngineeringSurvivesAKill(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	awaitNoProcess := func(d *developer) {
		testkit.Eventually(d.t, "git has ended too", func() bool { return len(d.Processes()) == 0 })
	}
	each(t, "during a clone", func(t *testing.T, d *developer) {
		var asked testkit.Buffer
		stalled := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = asked.Write([]byte(r.URL.Path))
			<-r.Context().Done()
		}))
		t.Cleanup(stalled.Close)
		d.serveRepositoryFrom(stalled.URL)
		setup := d.Begin(d.Command(verb("setup")...))
		testkit.Eventually(t, "git is downloading", func() bool { return asked.Has("/info/refs") })
		d.Kill(setup.Process.PID)
		awaitNoProcess(d)
		testkit.Equal(t, "the clone exists", testkit.Exists(d.clone()), false)
		d.serveRepositoryFrom(d.upstream)
		d.do("setup")
		testkit.Equal(t, "repos", namesIn(filepath.Dir(d.clone())), "gaia.git")
	})
	each(t, "during a checkout", func(t *testing.T, d *developer) {
		d.do("setup")
		claude := d.connect("claude")
		id, began := d.approvedJob(claude), filepath.Join(d.Paths.User, "began")
		hook := testkit.WriteFile(t, filepath.Join(d.clone(), "hooks", "post-checkout"), "#!/bin/sh\nrm agent.py; touch \"$HOME/began\"; sleep 600\n")
		testkit.Check(t, os.Chmod(hook, 0o700))
		go func() { _, _ = claude.try("prepare_worktree", id, prepare) }()
		testkit.Eventually(t, "git is checking out", func() bool { return testkit.Exists(began) })
		testkit.Check(t, errors.Join(claude.bridge.Kill(), os.Remove(hook)))
		awaitNoProcess(d)
		testkit.Equal(t, "the worktree exists", testkit.Exists(filepath.Join(d.cache, "worktrees", id)), false)
		worktree := d.connect("claude").must("prepare_worktree", id, prepare).Text("path")
		testkit.Equal(t, "changes", d.git(worktree, "status", "--porcelain"), "")
		testkit.Equal(t, "worktrees and the clone", strings.Count(d.git(worktree, "worktree", "list", "--porcelain"), "worktree "), 2)
	})
	each(t, "during a write", func(t *testing.T, d *developer) {
		id := d.share("claude")
		d.edit(id, "the evidence", strings.Repeat("a", 1<<20)) // so that a write takes a while
		isWriting := func() bool { return strings.Contains(namesIn(filepath.Dir(d.recordOf(id))), ".tmp") }
		testkit.Eventually(t, "a kill has cut a write short", func() bool {
			claude, answered := d.connect("claude"), make(chan struct{})
			go func() {
				defer close(answered)
				_, _ = claude.try("report_diagnosis", id, `"report": "a"`)
			}()
			for waiting := true; waiting && !isWriting(); {
				select {
				case <-answered:
					waiting = false
				default:
				}
			}
			d.Kill(claude.bridge.Pid)
			return isWriting()
		})
		testkit.Equal(t, "evidence", len(d.connect("claude").must("get_evidence", id, `"evidence_id": "1"`).Text("text")), 1<<20)
		d.do("revoke", id)
		testkit.Equal(t, "files", namesIn(filepath.Dir(d.recordOf(id))), "job.json job.lock")
	})
}

func TestEngineeringClean(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	d := newDeveloper(t)
	d.do("setup")
	claude := d.connect("claude")
	fork := filepath.Join(d.Dir, "fork.git")
	d.git(d.Dir, "init", "--bare", fork)
	d.git(d.clone(), "remote", "add", "fork", fork)
	d.git(d.clone(), "config", "status.showUntrackedFiles", "no")

	reasons := map[string]string{} // by job; empty for one that goes
	ended := func(reason string, work func(id, worktree string)) {
		id, worktree := d.jobWithWorktree(claude)
		work(id, worktree)
		d.expire(id)
		reasons[id] = reason
	}
	ended("", func(_, worktree string) { testkit.WriteFile(t, filepath.Join(worktree, "build", "ignored"), "") })
	ended("", func(_, worktree string) { d.commit(worktree, "pushed.py", ""); d.git(worktree, "push", "fork", "HEAD") })
	ended("not pushed", func(_, worktree string) { d.commit(worktree, "unpushed.py", "") })
	ended("not pushed", func(_, worktree string) { d.commit(worktree, "gone.py", ""); testkit.Check(t, os.RemoveAll(worktree)) })
	ended("not committed", func(_, worktree string) { testkit.WriteFile(t, filepath.Join(worktree, "untracked.py"), "") })
	ended("no longer on the branch", func(_, worktree string) { d.git(worktree, "switch", "--detach") })
	ended("left files", func(id, _ string) { testkit.WriteFile(t, filepath.Join(d.root, "handoffs", id, "notes.md"), "") })
	live, _ := d.jobWithWorktree(claude)
	revoked := d.share("codex")
	d.do("revoke", revoked)
	reasons[live], reasons[revoked] = "grant is active", ""

	check := func(t *testing.T, action string, args ...string) {
		cleanings := harness.Parse[[]engineering.Cleaning](t, d.do(args...).Body)
		testkit.Equal(t, "jobs", len(cleanings), len(reasons))
		for _, got := range cleanings {
			if reasons[got.ID] == "" {
				testkit.Equal(t, "action", got.Action+got.Reason, action)
				testkit.Contains(t, strings.Join(got.Deletes, "\n"), "evidence that was shared (12 B)")
			} else {
				testkit.Contains(t, got.Action+": "+got.Reason, "kept: ", reasons[got.ID])
			}
		}
	}
	t.Run("it only says what it would delete, unless told", func(t *testing.T) {
		before := contentOf(t, d.Paths.Root)
		check(t, "would_delete", "clean", "--json")
		testkit.Contains(t, d.do("clean").Body, "Would delete "+revoked, "files that git ignores", "Keeping "+live, "grant is active")
		testkit.Equal(t, "unchanged", contentOf(t, d.Paths.Root) == before, true)
	})
	t.Run("it deletes all of a job that holds no work, and nothing of the others", func(t *testing.T) {
		check(t, "deleted", "clean", "--json", "--yes")
		refs, worktrees := d.git(d.clone(), "for-each-ref", "refs/heads", "refs/gaia"), d.git(d.clone(), "worktree", "list")
		for id, reason := range reasons {
			kept := reason != ""
			testkit.Equal(t, reason+": record", testkit.Exists(filepath.Dir(d.recordOf(id))), kept)
			testkit.Equal(t, reason+": branch", strings.Contains(refs, "engineering-"+id), kept)
			testkit.Equal(t, reason+": base", strings.Contains(refs, "bases/"+id), kept)
			testkit.Equal(t, reason+": worktree", strings.Contains(worktrees, id), kept)
		}
	})
}
