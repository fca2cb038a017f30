package engineering

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"

	"gaiad/engineering/private"
)

// Listing is one job in the developer's list. A job that cannot be read has only its ID and Problem.
type Listing struct {
	ID        string  `json:"id"`
	Backend   Backend `json:"backend,omitempty"`
	Summary   string  `json:"summary,omitempty"`
	Grant     string  `json:"grant,omitempty"` // active, expired or revoked
	Stage     string  `json:"stage,omitempty"` // shared, diagnosed, approved, worktree or result
	CreatedAt float64 `json:"created_at,omitempty"`
	ExpiresAt float64 `json:"expires_at,omitempty"`
	Problem   string  `json:"problem,omitempty"`
}

// List returns every job, newest first.
func (s *Store) List() ([]Listing, error) {
	if err := private.NoLinks(s.in("jobs")); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.in("jobs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	list := []Listing{}
	for _, entry := range entries {
		if !isJobID(entry.Name()) {
			continue
		}
		j, err := s.read(entry.Name())
		switch {
		case errors.Is(err, errNoJob): // GAIA makes the folder before the record
			continue
		case err != nil:
			list = append(list, Listing{ID: entry.Name(), Problem: err.Error()})
		default:
			list = append(list, Listing{j.ID, j.Backend, j.Summary, j.Grant.state(), j.stage(), j.CreatedAt, j.Grant.ExpiresAt, ""})
		}
	}
	slices.SortStableFunc(list, func(a, b Listing) int { return cmp.Compare(b.CreatedAt, a.CreatedAt) })
	return list, nil
}

func (j *job) stage() string {
	switch {
	case len(j.Results) > 0:
		return "result"
	case j.Worktree != nil:
		return "worktree"
	case j.CodeApproved:
		return "approved"
	case j.Diagnosis != nil:
		return "diagnosed"
	}
	return "shared"
}
