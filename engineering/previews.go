package engineering

import (
	"context"

	"gaiad/engineering/preview"
	"gaiad/engineering/private"
	"gaiad/internal/fault"
)

func (s *Store) previewsOf(id string) (preview.Folder, error) {
	if _, err := s.find(id); err != nil {
		return preview.Folder{}, err
	}
	dir := s.in("previews", id)
	return preview.Folder{Dir: dir}, private.NoLinks(s.in("previews"), dir)
}

// StartPreview runs a command in the job's worktree. It is the developer's own act, and so needs no grant.
func (s *Store) StartPreview(ctx context.Context, id string, command []string, host preview.Host) (none preview.Status, err error) {
	previews, err := s.previewsOf(id)
	if err != nil {
		return none, err
	}
	lock, err := s.lockJob(ctx, id)
	if err != nil {
		return none, err
	}
	defer lock.Release()
	j, err := s.read(id)
	if err != nil {
		return none, err
	}
	if j.Worktree == nil {
		return none, fault.Errorf("job %s has no worktree", id).
			Fix("approve its diagnosis, then have %s call prepare_worktree", j.Backend.title())
	}
	return previews.Start(ctx, s.cache.Checkout(id, j.Worktree), command, host)
}

// StopPreview ends the preview and everything that it started. It works even if the job's record is damaged.
func (s *Store) StopPreview(ctx context.Context, id string) (none preview.Status, err error) {
	previews, err := s.previewsOf(id)
	if err != nil {
		return none, err
	}
	lock, err := s.lockJob(ctx, id)
	if err != nil {
		return none, err
	}
	defer lock.Release()
	return previews.Stop()
}

// PreviewStatus returns the runs that gaiad itself has seen.
func (s *Store) PreviewStatus(id string) (preview.Status, error) {
	previews, err := s.previewsOf(id)
	if err != nil {
		return preview.Status{}, err
	}
	return previews.Status()
}
