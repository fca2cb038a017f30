package engineering

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

// Consent shows a person the text, and returns nil only if they then type the word.
type Consent func(ctx context.Context, text, word string) error

// identity is the GAIA in which the problem was met. What is not known is null.
type identity struct {
	Component    string  `json:"component"`
	Version      *string `json:"version"`
	SourceCommit *string `json:"source_commit"`
	Dirty        *bool   `json:"dirty"`
	Provenance   string  `json:"provenance"`
}

type delivery struct {
	State       string `json:"state"`
	TaskCreated bool   `json:"task_created"`
}

// Share asks for consent to the cleaned summary and text, and makes them a job. It pairs the app if need be.
func (s *Store) Share(ctx context.Context, backend Backend, summary, text string, consent Consent) (status Fields, err error) {
	if err := backend.check(); err != nil {
		return nil, err
	}
	summary, err = cleanText("summary", summary)
	if err != nil {
		return nil, err
	}
	if utf8.RuneCountInString(summary) > maxSummary {
		return nil, fault.Errorf("the summary is over the limit of %d characters", maxSummary).Fix("move the details to the context file")
	}
	text, err = cleanText("context", text)
	if err != nil {
		return nil, err
	}
	shown := section("Summary", summary) + section("Context", text)
	origin := identity{Component: "gaia-core", Provenance: "unknown"}
	if version := gaiapkg.Find(s.paths).Version; version != "" {
		origin.Version, shown = &version, shown+section("GAIA version", version)
	}
	if err := consent(ctx, shown+sharingWarning(backend), "SHARE"); err != nil {
		return nil, err
	}
	connection, err := s.Connect(ctx, backend)
	if err != nil {
		return nil, err
	}
	j := newJob(backend, summary, text, origin)
	if err := s.create(ctx, j); err != nil {
		return nil, err
	}
	status = j.status()
	status.set("connection", connection)
	status.set("delivery", delivery{State: "snapshot_available"})
	status.set("handoff_prompt", handoffPrompt(j.ID))
	return status, nil
}

// section marks each line of the text, so that the text cannot pass for our own words.
func section(title, text string) string {
	return title + ":\n| " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n| ") + "\n\n"
}

func sharingWarning(backend Backend) string {
	return backend.title() + " will be able to read the text above, and may send it to its provider.\n" +
		"What it has read cannot be recalled. Common secrets have been hidden, but check for others.\n"
}

func newJob(backend Backend, summary, text string, origin identity) *job {
	id, created := make([]byte, 16), now()
	_, _ = rand.Read(id) // never fails
	j := &job{
		Schema: jobSchema, ID: hex.EncodeToString(id), Revision: 1, Backend: backend, Summary: summary,
		CreatedAt: created, UpdatedAt: created, Grant: grant{Mode: "snapshot", ExpiresAt: created + grantLife.Seconds()},
		Evidence: []evidence{newEvidence(1, text)}, Previews: []ReportedPreview{}, Results: []report{}, Operations: map[string]string{},
	}
	_ = json.Unmarshal(encode(j), &j.fields)
	j.fields.set("identity", origin)
	return j
}

// create gives the job's folder its name only once the record is in it.
func (s *Store) create(ctx context.Context, j *job) error {
	lock, err := s.lockPairing(ctx, j.Backend) // which makes the staging folder ours
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := s.makeDirs("jobs"); err != nil {
		return err
	}
	staging := s.in("jobs", ".new-"+string(j.Backend))
	_ = os.RemoveAll(staging) // Mkdir reports a failure
	if err := safefile.Mkdir(staging); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := safefile.Write(filepath.Join(staging, jobFile), encode(j.fields)); err != nil {
		return err
	}
	return safefile.Rename(staging, s.in("jobs", j.ID))
}

// Append asks for consent to the cleaned text, and adds it to the job's evidence.
func (s *Store) Append(ctx context.Context, id, text string, consent Consent) (Fields, error) {
	j, err := s.readShared(id)
	if err != nil {
		return nil, err
	}
	text, err = cleanText("context", text)
	if err != nil {
		return nil, err
	}
	recipient := j.Backend
	if err := consent(ctx, section("Context", text)+sharingWarning(recipient), "SHARE"); err != nil {
		return nil, err
	}
	return statusOf(s.update(ctx, id, func(j *job) error {
		j.fields.add("evidence", newEvidence(len(j.Evidence)+1, text))
		return j.allows(recipient)
	}))
}

// ApproveCode asks for consent to the diagnosis, and lets the coding app have a worktree.
func (s *Store) ApproveCode(ctx context.Context, id string, consent Consent) (Fields, error) {
	seen, err := s.readShared(id)
	if err != nil {
		return nil, err
	}
	if seen.Diagnosis == nil {
		return nil, fault.Errorf("job %s has no diagnosis yet", id).Fix("ask %s to report one", seen.Backend.title())
	}
	shown := section("Summary", seen.Summary) + section("Diagnosis, as reported and not verified", seen.Diagnosis.Report) +
		seen.Backend.title() + " will get a git worktree of GAIA's source to change. Your installed GAIA stays as it is.\n"
	if err := consent(ctx, plain.Visible(shown), "CODE"); err != nil {
		return nil, err
	}
	return statusOf(s.update(ctx, id, func(j *job) error {
		if err := j.allows(seen.Backend); err != nil {
			return err
		}
		j.fields.set("code_approved", true)
		return j.isAt(seen.Revision)
	}))
}

// Revoke ends the coding app's access to a job.
func (s *Store) Revoke(ctx context.Context, id string) (Fields, error) {
	return statusOf(s.update(ctx, id, func(j *job) error {
		j.fields.setIn("grant", "revoked", true)
		return nil
	}))
}

// Status is the job without its evidence.
func (s *Store) Status(id string) (Fields, error) { return statusOf(s.read(id)) }

func statusOf(j *job, err error) (Fields, error) {
	if err != nil {
		return nil, err
	}
	return j.status(), nil
}

// readShared reads a job whose grant is active.
func (s *Store) readShared(id string) (*job, error) {
	j, err := s.read(id)
	if err != nil {
		return nil, err
	}
	return j, j.allows(j.Backend)
}
