package engineering

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

const fixtureID = "0123456789abcdef0123456789abcdef"

func agree(context.Context, string, string) error { return nil }

func newStore(t *testing.T) *Store {
	user := home.Real(t.TempDir())
	s, err := Open(Options{DeveloperMode: true, Root: "~/.gaia/engineering", Paths: home.Paths{User: user, Root: user}, Program: "gaiad"})
	testkit.Check(t, err)
	return s
}

func share(t *testing.T, s *Store) (id string) {
	status, err := s.Share(t.Context(), Codex, "summary", "context", agree)
	testkit.Check(t, err)
	testkit.Check(t, json.Unmarshal(status["id"], &id))
	return id
}

func pairedSession(t *testing.T, s *Store) *Session {
	connection, err := s.Connect(t.Context(), Codex)
	testkit.Check(t, err)
	token, err := TokenIn(connection.ConfigurationFile)
	testkit.Check(t, err)
	session, err := s.Session(Codex, token)
	testkit.Check(t, err)
	return session
}

// installFixture stores a job as a later GAIA might, with a field named later_* wherever one can be.
func installFixture(t *testing.T, s *Store, replacements ...string) (path string) {
	text := strings.NewReplacer(replacements...).Replace(testkit.ReadFile(t, "testdata/job-1.json"))
	return testkit.WriteFile(t, s.in("jobs", fixtureID, jobFile), text)
}

func mustRead(t *testing.T, s *Store, id string) *job {
	j, err := s.read(id)
	testkit.Check(t, err)
	return j
}

func failure[T any](_ T, err error) error { return err }

func symlink(t *testing.T, path string) {
	if runtime.GOOS == "windows" {
		t.Skip("making a link needs a privilege")
	}
	moved := filepath.Join(t.TempDir(), "moved")
	testkit.Check(t, errors.Join(os.Rename(path, moved), os.Symlink(moved, path)))
}

func TestOpen(t *testing.T) {
	user := home.Real(t.TempDir())
	open := func(root string) *Store {
		s, err := Open(Options{DeveloperMode: true, Root: root, Paths: home.Paths{User: user, Root: t.TempDir()}})
		testkit.Check(t, err)
		return s
	}
	t.Run("the default root ignores GAIA's home, and has GAIA's cache", func(t *testing.T) {
		t.Setenv("GAIA_ENGINEERING_HOME", "")
		testkit.Equal(t, "root", open("").root, filepath.Join(user, ".gaia", "engineering"))
		testkit.Equal(t, "cache", open("").cache.Dir, filepath.Join(user, ".gaia", "cache", "engineering"))
	})
	t.Run("any other root holds its own cache, and the flag outranks the variable", func(t *testing.T) {
		t.Setenv("GAIA_ENGINEERING_HOME", "~/variable")
		testkit.Equal(t, "cache", open("").cache.Dir, filepath.Join(user, "variable", "cache"))
		testkit.Equal(t, "cache", open("~/flag").cache.Dir, filepath.Join(user, "flag", "cache"))
	})
}

func TestShare(t *testing.T) {
	t.Run("what is stored is what was shown, and only its owner can read it", func(t *testing.T) {
		s, shown := newStore(t), ""
		_, err := s.Share(t.Context(), Claude, "\x1b[1mslow", "one\r\nsecret=two", func(_ context.Context, text, word string) error {
			shown = word + " " + text
			return nil
		})
		testkit.Check(t, err)
		testkit.Contains(t, shown, "SHARE Summary:\n| slow\n", "Context:\n| one\n| secret=[hidden]\n\n", "Claude Code", "cannot be recalled")
		list, err := s.List()
		testkit.Check(t, err)
		j := mustRead(t, s, list[0].ID)
		testkit.Equal(t, "stored", j.Summary+"/"+j.Evidence[0].Text, "slow/one\nsecret=[hidden]")
		testkit.Check(t, filepath.WalkDir(s.root, func(path string, _ fs.DirEntry, _ error) error {
			closed, err := safefile.IsPrivate(path)
			testkit.Equal(t, path+" is private", closed || testkit.UnderWine(), true)
			return err
		}))
	})
	t.Run("a refusal or bad input makes nothing", func(t *testing.T) {
		s := newStore(t)
		refuse := func(context.Context, string, string) error { return errors.New("refused") }
		testkit.ErrorContains(t, failure(s.Share(t.Context(), Claude, "a", "b", refuse)), "refused")
		testkit.ErrorContains(t, failure(s.Share(t.Context(), "../x", "a", "b", agree)), "choose claude or codex")
		testkit.ErrorContains(t, failure(s.Share(t.Context(), Claude, strings.Repeat("é", 2001), "b", agree)), "2000 characters")
		testkit.Equal(t, "root exists", testkit.Exists(s.root), false)
		testkit.Check(t, failure(s.Share(t.Context(), Claude, strings.Repeat("é", 2000), "b", agree)))
	})
	t.Run("the grant lasts 24 hours", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t)
			id, session := share(t, s), pairedSession(t, s)
			time.Sleep(24*time.Hour - time.Second)
			testkit.Check(t, failure(session.Context(id, 0)))
			time.Sleep(time.Second)
			testkit.ErrorContains(t, failure(session.Context(id, 0)), "expired")
			testkit.ErrorContains(t, failure(s.Append(t.Context(), id, "more", agree)), "expired")
		})
	})
	t.Run("a grant that is revoked while the person reads takes no more evidence", func(t *testing.T) {
		s := newStore(t)
		id := share(t, s)
		_, err := s.Append(t.Context(), id, "more", func(ctx context.Context, _, _ string) error { return failure(s.Revoke(ctx, id)) })
		testkit.ErrorContains(t, err, "revoked")
		testkit.Equal(t, "items", len(mustRead(t, s, id).Evidence), 1)
	})
}

func TestApproveCode(t *testing.T) {
	s := newStore(t)
	id, session := share(t, s), pairedSession(t, s)
	t.Run("it needs a diagnosis", func(t *testing.T) {
		testkit.ErrorContains(t, failure(s.ApproveCode(t.Context(), id, agree)), "no diagnosis")
	})
	testkit.Check(t, session.ReportDiagnosis(t.Context(), id, "first"))
	t.Run("it fails if the job changes while the person reads", func(t *testing.T) {
		_, err := s.ApproveCode(t.Context(), id, func(ctx context.Context, _, _ string) error { return session.ReportDiagnosis(ctx, id, "second") })
		testkit.ErrorContains(t, err, "has changed")
		testkit.Equal(t, "approved", mustRead(t, s, id).CodeApproved, false)
	})
	t.Run("a new diagnosis withdraws it", func(t *testing.T) {
		testkit.Check(t, failure(s.ApproveCode(t.Context(), id, agree)))
		testkit.Equal(t, "approved", mustRead(t, s, id).CodeApproved, true)
		testkit.Check(t, session.ReportDiagnosis(t.Context(), id, "third"))
		testkit.Equal(t, "approved", mustRead(t, s, id).CodeApproved, false)
	})
}

func TestRecord(t *testing.T) {
	t.Run("schema 1 opens, and every change keeps the fields that we do not know", func(t *testing.T) {
		s, ctx := newStore(t), t.Context()
		path, session := installFixture(t, s), pairedSession(t, s)
		testkit.Check(t, errors.Join(
			failure(s.Append(ctx, fixtureID, "abc", agree)), session.ReportDiagnosis(ctx, fixtureID, "new"), failure(s.ApproveCode(ctx, fixtureID, agree)),
			failure(session.RegisterPreview(ctx, fixtureID, "agent", strings.Repeat("3", 64), "try")), session.ReportResult(ctx, fixtureID, "done"),
			failure(session.PrepareWorktree(ctx, fixtureID, "first", 1)), failure(s.Revoke(ctx, fixtureID)),
		))
		text, j := testkit.ReadFile(t, path), mustRead(t, s, fixtureID)
		testkit.Equal(t, "unknown fields", strings.Count(text, `"later_`), 7)
		testkit.Contains(t, text, "123456789012345678901234567890", "Zoë's <notes>", "32503680000.0")
		testkit.Equal(t, "revision", j.Revision, 13)
		testkit.Equal(t, "digest", j.Evidence[1].SHA256, j.Evidence[0].SHA256)
		testkit.Equal(t, "preview", j.Previews[1], ReportedPreview{2, "agent", strings.Repeat("3", 64), "try", "reported", "coding_app"})
	})
	t.Run("one that Notepad saved opens", func(t *testing.T) {
		s := newStore(t)
		installFixture(t, s, "{\n  \"schema", "\ufeff{\r\n\"schema", "\n", "\r\n")
		testkit.Equal(t, "revision", mustRead(t, s, fixtureID).Revision, 7)
	})
	t.Run("a damaged one is refused, listed and kept", func(t *testing.T) {
		for _, c := range [][3]string{
			{`"results"`, `"results`, "line 20"},
			{`"schema": 1`, `"schema": 2`, "upgrade gaiad"},
			{`"schema": 1,`, ``, "wrong schema"},
			{`"id": "0123`, `"id": "3210`, "wrong schema, id"},
			{`"revoked": false`, `"revoked": "yes"`, "revoked"},
			{"Fixed.", strings.Repeat("a", maxRecord), "over the limit of 2.0 MiB"},
		} {
			s := newStore(t)
			path := installFixture(t, s, c[0], c[1])
			before := testkit.ReadFile(t, path)
			testkit.ErrorContains(t, failure(s.Revoke(t.Context(), fixtureID)), path, c[2])
			cleanings, err := s.Clean(t.Context(), true)
			testkit.Check(t, err)
			testkit.Contains(t, cleanings[0].Reason, c[2])
			testkit.Equal(t, "unchanged", testkit.ReadFile(t, path) == before, true)
		}
	})
	t.Run("a wrong id is refused, and makes nothing", func(t *testing.T) {
		s := newStore(t)
		for id, want := range map[string]string{"../x": "32 lower-case", strings.ToUpper(fixtureID): "32 lower-case", fixtureID + "\n": "32 lower-case", fixtureID: "no job"} {
			testkit.ErrorContains(t, failure(s.Revoke(t.Context(), id)), want)
		}
		testkit.Equal(t, "root exists", testkit.Exists(s.root), false)
	})
	t.Run("a link is refused", func(t *testing.T) {
		for _, name := range []string{"", "jobs", "jobs/" + fixtureID, "jobs/" + fixtureID + "/job.json", "jobs/" + fixtureID + "/job.lock"} {
			s := newStore(t)
			path := installFixture(t, s)
			testkit.WriteFile(t, s.in("jobs", fixtureID, "job.lock"), "")
			symlink(t, s.in(name))
			testkit.ErrorContains(t, failure(s.Revoke(t.Context(), fixtureID)), s.in(name)+" is a symbolic link")
			testkit.Contains(t, testkit.ReadFile(t, path), `"revoked": false`)
		}
	})
	t.Run("a full one takes no more, and can still be revoked", func(t *testing.T) {
		s := newStore(t)
		size := len(testkit.ReadFile(t, installFixture(t, s)))
		path := installFixture(t, s, "Fixed.", strings.Repeat("a", maxRecord-size-1000))
		before := testkit.ReadFile(t, path)
		testkit.ErrorContains(t, failure(s.Append(t.Context(), fixtureID, strings.Repeat("b ", 500), agree)), "is full")
		testkit.Equal(t, "unchanged", testkit.ReadFile(t, path) == before, true)
		testkit.Check(t, failure(s.Revoke(t.Context(), fixtureID)))
	})
	t.Run("its lock is awaited for 15 s", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := newStore(t)
			id, began := share(t, s), time.Now()
			lock, err := filelock.Try(s.in("jobs", id, "job.lock"))
			testkit.Check(t, err)
			defer lock.Release()
			testkit.ErrorContains(t, failure(s.Revoke(t.Context(), id)), "job.lock", "try again")
			testkit.Equal(t, "waited", time.Since(began).Truncate(time.Second), 15*time.Second)
		})
	})
	t.Run("no concurrent change is lost, up to the limit of 100 results", func(t *testing.T) {
		s := newStore(t)
		installFixture(t, s, `"results": [`, `"results": [`+strings.Repeat(`{"report": "old"},`, 89))
		session := pairedSession(t, s)
		var writers sync.WaitGroup
		for range 20 {
			writers.Go(func() {
				if err := session.ReportResult(t.Context(), fixtureID, "new"); err != nil {
					testkit.ErrorContains(t, err, "limit of 100 results")
				}
			})
		}
		writers.Wait()
		j := mustRead(t, s, fixtureID)
		testkit.Equal(t, "results and revision", [2]int{len(j.Results), j.Revision}, [2]int{100, 17})
	})
}

func TestPairing(t *testing.T) {
	t.Run("pairing again keeps the pair", func(t *testing.T) {
		s := newStore(t)
		testkit.Equal(t, "token", pairedSession(t, s).token, pairedSession(t, s).token)
	})
	t.Run("one file without the other is an error", func(t *testing.T) {
		for _, name := range []string{"codex.json", "codex.auth.json"} {
			s := newStore(t)
			session := pairedSession(t, s)
			testkit.Check(t, os.Remove(s.in("clients", name)))
			testkit.ErrorContains(t, failure(s.Connect(t.Context(), Codex)), "missing", "delete")
			testkit.ErrorContains(t, session.Check(), "missing")
		}
	})
	t.Run("a pairing that was killed between its two files is begun again", func(t *testing.T) {
		s := newStore(t)
		unfinished := pairedSession(t, s)
		testkit.Check(t, os.Rename(s.configFile(Codex), s.pendingFile(Codex)))
		testkit.ErrorContains(t, unfinished.Check(), "not paired")
		testkit.Check(t, pairedSession(t, s).Check())
		testkit.ErrorContains(t, unfinished.Check(), "not the token")
	})
}

func TestOpenArgs(t *testing.T) {
	handoff := Handoff{Prompt: "job 1", Directory: "/a&b +c"}
	testkit.Equal(t, "claude", strings.Join(openArgs(Claude, "App", handoff), " "), "-a App claude://code/new?q=job%201&folder=%2Fa%26b%20%2Bc")
	testkit.Equal(t, "codex", strings.Join(openArgs(Codex, "App", handoff), " "), "-a App")
}
