package engineering

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"gaiad/internal/fault"
	"gaiad/internal/secret"
)

const (
	maxReports     = 100 // of previews, and of results
	maxOperationID = 100
)

// Session is all that a paired coding app can do. Each call checks the pairing and the job's grant again.
type Session struct {
	store   *Store
	backend Backend
	token   string
}

// ReportedPreview is a preview that the coding app says it ran.
type ReportedPreview struct {
	Revision     int    `json:"revision"`
	Target       string `json:"target"`
	Commit       string `json:"commit"`
	Instructions string `json:"instructions"`
	Verification string `json:"verification"`
	ProcessOwner string `json:"process_owner"`
}

// Session admits a coding app that has its pairing's token.
func (s *Store) Session(backend Backend, token string) (*Session, error) {
	if err := backend.check(); err != nil {
		return nil, err
	}
	session := &Session{s, backend, token}
	return session, session.Check()
}

// Backend is the app that the session serves.
func (s *Session) Backend() Backend { return s.backend }

// Check fails once the pairing has been deleted or replaced.
func (s *Session) Check() error {
	auth, err := s.store.readPair(s.backend)
	switch {
	case err != nil:
		return err
	case s.token == "":
		return fault.Errorf("there is no pairing token").Fix("give --pairing-file, or set %s", TokenVariable)
	case !secret.Equal(digest(s.token), auth.TokenSHA256):
		return fault.Errorf("this is not the token that %s is paired with", s.backend.title()).
			Fix("add the server again as `gaiad engineering --developer-mode connect %s` says, and restart the app", s.backend)
	}
	return nil
}

func (s *Session) read(id string) (*job, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	j, err := s.store.read(id)
	if err != nil {
		return nil, err
	}
	return j, j.allows(s.backend)
}

func (s *Session) update(ctx context.Context, id string, change func(*job) error) (*job, error) {
	if _, err := s.read(id); err != nil { // an app without access does not get to take the lock
		return nil, err
	}
	return s.store.update(ctx, id, func(j *job) error {
		if err := errors.Join(s.Check(), j.allows(s.backend)); err != nil {
			return err
		}
		return change(j)
	})
}

// Context is the job as the coding app sees it, with the evidence that is numbered above afterSeq.
func (s *Session) Context(id string, afterSeq int) (Fields, error) {
	j, err := s.read(id)
	if err != nil {
		return nil, err
	}
	if afterSeq < 0 {
		return nil, errors.New("after_seq must be 0 or more")
	}
	later := []json.RawMessage{}
	for i, item := range j.fields.items("evidence") {
		if j.Evidence[i].Seq > afterSeq {
			later = append(later, item)
		}
	}
	view := j.fields.only("id", "revision", "summary", "identity", "grant", "code_approved", "worktree", "diagnosis")
	view.set("evidence", later)
	view.set("next_seq", len(j.Evidence))
	return view, nil
}

// Evidence returns one item.
func (s *Session) Evidence(id, evidenceID string) (json.RawMessage, error) {
	j, err := s.read(id)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(j.Evidence, func(item evidence) bool { return item.ID == evidenceID })
	if i < 0 {
		return nil, fmt.Errorf("job %s has no evidence %.40q; its ids run from 1 to %d", id, evidenceID, len(j.Evidence))
	}
	return j.fields.items("evidence")[i], nil
}

// ReportDiagnosis replaces the diagnosis, which withdraws any approval of the one before.
func (s *Session) ReportDiagnosis(ctx context.Context, id, text string) error {
	text, err := cleanText("report", text, s.token)
	if err != nil {
		return err
	}
	_, err = s.update(ctx, id, func(j *job) error {
		j.fields.set("diagnosis", report{text, reported})
		j.fields.set("code_approved", false)
		return nil
	})
	return err
}

// PrepareWorktree returns the job's worktree. Repeating an operation id changes nothing, whatever the revision.
func (s *Session) PrepareWorktree(ctx context.Context, id, operationID string, revision int) (json.RawMessage, error) {
	const operation = "prepare_worktree"
	if length := utf8.RuneCountInString(operationID); length < 1 || length > maxOperationID {
		return nil, fmt.Errorf("operation_id must have 1 to %d characters", maxOperationID)
	}
	j, err := s.update(ctx, id, func(j *job) error {
		if j.Operations[operationID] == operation && j.Worktree != nil {
			return errUnchanged
		}
		if j.Diagnosis == nil || !j.CodeApproved {
			return fault.Errorf("a worktree needs a diagnosis and the developer's approval of it").
				Fix("call report_diagnosis, then ask the developer to run `gaiad engineering --developer-mode approve-code %s`", id)
		}
		if err := j.isAt(revision); err != nil {
			return err
		}
		worktree, err := s.store.cache.Checkout(id, j.Worktree).Ensure(ctx)
		if j.Worktree == nil || *j.Worktree != worktree {
			j.fields.set("worktree", worktree)
		}
		j.fields.setIn("operations", operationID, operation)
		return err
	})
	if err != nil {
		return nil, err
	}
	return j.fields["worktree"], nil
}

// RegisterPreview records how the developer can try a commit.
func (s *Session) RegisterPreview(ctx context.Context, id, target, commit, instructions string) (preview ReportedPreview, err error) {
	if !slices.Contains([]string{"agent", "tui", "webui"}, target) {
		return preview, errors.New("target must be agent, tui or webui")
	}
	if !isHex(commit, 40, 64) {
		return preview, errors.New("commit must be a full hash, of 40 or 64 lower-case hex digits")
	}
	instructions, err = cleanText("text of the instructions", instructions, s.token)
	if err != nil {
		return preview, err
	}
	_, err = s.update(ctx, id, func(j *job) error {
		if j.Worktree == nil {
			return fault.Errorf("job %s has no worktree", id).Fix("call prepare_worktree first")
		}
		preview = ReportedPreview{len(j.Previews) + 1, target, commit, instructions, reported, "coding_app"}
		return j.addReport("previews", preview)
	})
	return preview, err
}

// ReportResult records what the coding app says it has done.
func (s *Session) ReportResult(ctx context.Context, id, text string) error {
	text, err := cleanText("report", text, s.token)
	if err != nil {
		return err
	}
	_, err = s.update(ctx, id, func(j *job) error { return j.addReport("results", report{text, reported}) })
	return err
}

func (j *job) addReport(list string, item any) error {
	if len(j.fields.items(list)) >= maxReports {
		return fault.Errorf("job %s has reached the limit of %d %s", j.ID, maxReports, list).
			Fix("the developer must share the problem as a new job")
	}
	j.fields.add(list, item)
	return nil
}
