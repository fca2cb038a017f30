package engineering

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gaiad/engineering/private"
	"gaiad/engineering/repo"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
)

const (
	jobSchema = 1
	jobFile   = "job.json"
	grantLife = 24 * time.Hour

	// roomToRevoke is kept free in a record, so that a full job can still be revoked.
	roomToRevoke = 64

	// reported marks what the coding app says. Nothing checks it.
	reported = "reported"
)

// isHex reports whether text is lower-case hex digits, of one of the lengths.
func isHex(text string, lengths ...int) bool {
	return slices.Contains(lengths, len(text)) && strings.Trim(text, "0123456789abcdef") == ""
}

func isJobID(text string) bool { return isHex(text, 32) }

// job is job.json. Its typed fields are as they were read, and changes go to fields.
type job struct {
	Schema       int               `json:"schema"`
	ID           string            `json:"id"`
	Revision     int               `json:"revision"`
	Backend      Backend           `json:"backend"`
	Summary      string            `json:"summary"`
	CreatedAt    float64           `json:"created_at"`
	UpdatedAt    float64           `json:"updated_at"`
	Grant        grant             `json:"grant"`
	Evidence     []evidence        `json:"evidence"`
	Diagnosis    *report           `json:"diagnosis"`
	CodeApproved bool              `json:"code_approved"`
	Worktree     *repo.Worktree    `json:"worktree"`
	Previews     []ReportedPreview `json:"previews"`
	Results      []report          `json:"results"`
	Operations   map[string]string `json:"operations"`

	fields Fields
}

type grant struct {
	Mode      string  `json:"mode"`
	ExpiresAt float64 `json:"expires_at"`
	Revoked   bool    `json:"revoked"`
}

// The states of a grant.
const (
	active  = "active"
	expired = "expired"
	revoked = "revoked"
)

func (g grant) state() string {
	switch {
	case g.Revoked:
		return revoked
	case now() >= g.ExpiresAt:
		return expired
	}
	return active
}

type evidence struct {
	ID         string  `json:"id"`
	Seq        int     `json:"seq"`
	Text       string  `json:"text"`
	CapturedAt float64 `json:"captured_at"`
	SHA256     string  `json:"sha256"`
}

func newEvidence(seq int, text string) evidence {
	return evidence{strconv.Itoa(seq), seq, text, now(), digest(text)}
}

type report struct {
	Report       string `json:"report"`
	Verification string `json:"verification"`
}

func now() float64 { return clock.Seconds(time.Now()) }

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// allows checks the grant for one coding app.
func (j *job) allows(backend Backend) error {
	if j.Backend != backend {
		return fault.Errorf("job %s is not shared with %s", j.ID, backend.title()).Fix("the developer must share the problem with it")
	}
	if state := j.Grant.state(); state != active {
		return fault.Errorf("the grant of job %s is %s", j.ID, state).Fix("the developer must share the problem again")
	}
	return nil
}

func (j *job) isAt(revision int) error {
	if j.Revision != revision {
		return fault.Errorf("job %s has changed, from revision %d to %d", j.ID, revision, j.Revision).Fix("read it again, then try again")
	}
	return nil
}

func (j *job) status() Fields {
	status := maps.Clone(j.fields)
	for _, name := range []string{"schema", "created_at", "evidence", "operations"} {
		delete(status, name)
	}
	return status
}

var errNoJob = errors.New("there is no job")

// find returns the path of a job's record, which exists.
func (s *Store) find(id string) (string, error) {
	if !isJobID(id) {
		return "", fmt.Errorf("%.40q is not a job's id, which is 32 lower-case hex digits", id)
	}
	path := s.in("jobs", id, jobFile)
	if err := private.NoLinks(s.root, s.in("jobs"), filepath.Dir(path)); err != nil {
		return "", err
	}
	if !safefile.Exists(path) {
		return "", fault.Errorf("%w %s in %s", errNoJob, id, s.root).
			Fix("the developer can see the jobs with `gaiad engineering --developer-mode list`")
	}
	return path, nil
}

func (s *Store) read(id string) (*job, error) {
	path, err := s.find(id)
	if err != nil {
		return nil, err
	}
	j := &job{}
	err = readRecord(path, &j.fields, j)
	if j.Schema > jobSchema { // GAIA's number, so statefile's words about a newer gaiad would mislead
		return nil, fault.Errorf("%s has schema %d, and this gaiad reads %d", path, j.Schema, jobSchema).Fix("upgrade gaiad")
	}
	if err == nil && (j.Schema != jobSchema || j.ID != id || j.Backend.check() != nil) {
		err = fmt.Errorf("%s has the wrong schema, id or backend", path)
	}
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		err = fault.Errorf("%w", err).Fix("repair it, or give the job up with `%s`", remedy.MoveAside(filepath.Dir(path)))
	}
	return j, err
}

func (s *Store) lockJob(ctx context.Context, id string) (*filelock.Lock, error) {
	if _, err := s.find(id); err != nil {
		return nil, err
	}
	return private.Lock(ctx, s.in("jobs", id, "job.lock"), lockLimit)
}

// errUnchanged lets a change succeed without a new revision.
var errUnchanged = errors.New("nothing to change")

// update changes a job under its lock. If change fails, the record stays as it was.
func (s *Store) update(ctx context.Context, id string, change func(*job) error) (*job, error) {
	lock, err := s.lockJob(ctx, id)
	if err != nil {
		return nil, err
	}
	defer lock.Release()
	j, err := s.read(id)
	if err != nil {
		return nil, err
	}
	before := len(encode(j.fields))
	err = change(j)
	if errors.Is(err, errUnchanged) {
		return j, nil
	} else if err != nil {
		return nil, err
	}
	limit := maxRecord
	if len(encode(j.fields)) > before {
		limit -= roomToRevoke
	}
	j.fields.set("revision", j.Revision+1)
	j.fields.set("updated_at", now())
	text := encode(j.fields)
	if len(text) > limit {
		return nil, fault.Errorf("job %s is full, as a record holds %s", id, plain.Bytes(maxRecord)).
			Fix("the developer must share the problem as a new job")
	}
	private.RemoveLeftovers(s.in("jobs", id), "."+jobFile+".*.tmp")
	return j, safefile.Write(s.in("jobs", id, jobFile), text)
}
