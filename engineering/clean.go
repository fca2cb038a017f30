package engineering

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"gaiad/engineering/private"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

// Cleaning is what Clean did with a job, or would do.
type Cleaning struct {
	ID      string   `json:"id"`
	Summary string   `json:"summary"`
	Action  string   `json:"action"`            // one of the three below
	Reason  string   `json:"reason,omitempty"`  // why it is kept
	Deletes []string `json:"deletes,omitempty"` // what goes with it
}

// The actions of a Cleaning.
const (
	Kept        = "kept"
	WouldDelete = "would_delete"
	Deleted     = "deleted"
)

// Clean finds the jobs whose grant has ended and that hold no work, and deletes them if told to.
// Whatever it cannot be sure of, it keeps.
func (s *Store) Clean(ctx context.Context, remove bool) ([]Cleaning, error) {
	jobs, err := s.List()
	if err != nil {
		return nil, err
	}
	cleanings := []Cleaning{}
	for _, listed := range jobs {
		cleaning := Cleaning{ID: listed.ID, Summary: listed.Summary, Action: WouldDelete}
		cleaning.Deletes, err = s.removable(ctx, listed.ID)
		if err == nil && remove {
			cleaning.Action = Deleted
			err = s.remove(ctx, listed.ID)
		}
		if err != nil {
			cleaning.Action, cleaning.Reason, cleaning.Deletes = Kept, err.Error(), nil
		}
		cleanings = append(cleanings, cleaning)
	}
	return cleanings, context.Cause(ctx)
}

// removable lists what deleting a job would cost, or says why it must stay.
func (s *Store) removable(ctx context.Context, id string) ([]string, error) {
	j, err := s.read(id)
	if err != nil {
		return nil, err
	}
	if j.Grant.state() == active {
		return nil, errors.New("its grant is active")
	}
	previews, err := s.previewsOf(id)
	if err != nil {
		return nil, err
	}
	status, err := previews.Status()
	if err != nil {
		return nil, err
	}
	if status.Running {
		return nil, errors.New("its preview is running")
	}
	parts, err := s.cache.Checkout(id, j.Worktree).Removable(ctx)
	if err != nil {
		return nil, err
	}
	if err := private.NoLinks(s.in("handoffs")); err != nil {
		return nil, err
	}
	written, err := os.ReadDir(s.in("handoffs", id))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(written) > 0 {
		return nil, fmt.Errorf("the coding app has left files in %s", s.in("handoffs", id))
	}
	if len(status.Runs) > 0 {
		parts = append(parts, "the preview's home, log and runs, in "+previews.Dir)
	}
	size := 0
	for _, item := range j.Evidence {
		size += len(item.Text)
	}
	return append(parts,
		fmt.Sprintf("the only record of the evidence that was shared (%s) and of what the coding app reported", plain.Bytes(int64(size)))), nil
}

// remove deletes the record last, so that the next clean finishes one that was cut short.
func (s *Store) remove(ctx context.Context, id string) error {
	lock, err := s.lockJob(ctx, id)
	if err != nil {
		return err
	}
	defer lock.Release()
	if _, err := s.removable(ctx, id); err != nil {
		return err
	}
	j, err := s.read(id)
	if err != nil {
		return err
	}
	if err := s.cache.Checkout(id, j.Worktree).Remove(ctx); err != nil {
		return err
	}
	previews, err := s.previewsOf(id)
	if err != nil {
		return err
	}
	if err := errors.Join(previews.Remove(), safefile.Remove(s.in("handoffs", id))); err != nil {
		return err
	}
	if err := safefile.Remove(s.in("jobs", id, jobFile)); err != nil {
		return err
	}
	lock.Release() // Windows deletes no open file
	return os.RemoveAll(s.in("jobs", id))
}
