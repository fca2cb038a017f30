// Package repo keeps the bare clone of GAIA's repository, and one worktree of it for each job.
package repo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gaiad/engineering/private"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

// Remote is the only repository that is ever cloned.
const Remote = "https://github.com/amd/gaia.git"

const upstreamRef = "refs/gaia/upstream"

// Cache is the folder that holds the clone and the worktrees.
type Cache struct{ Dir string }

// Clone describes the bare clone after a fetch.
type Clone struct {
	Path      string  `json:"path"`
	Head      string  `json:"head"`
	FetchedAt float64 `json:"fetched_at"`
	Remote    string  `json:"remote"`
}

func (c Cache) repos() string     { return filepath.Join(c.Dir, "repos") }
func (c Cache) clone() string     { return filepath.Join(c.repos(), "gaia.git") }
func (c Cache) worktrees() string { return filepath.Join(c.Dir, "worktrees") }
func (c Cache) git() git          { return git{"--git-dir", c.clone()} }

func (c Cache) noLinks() error { return private.NoLinks(c.Dir, c.repos(), c.clone(), c.worktrees()) }

func (c Cache) lock(ctx context.Context) (*filelock.Lock, error) {
	return private.Lock(ctx, filepath.Join(c.Dir, "repository.lock"), gitLimit)
}

// Fetch clones the repository, or brings the clone up to date.
func (c Cache) Fetch(ctx context.Context) (Clone, error) {
	_, err := findGit()
	err = errors.Join(err, c.noLinks())
	if err != nil {
		return Clone{}, err
	}
	if err := private.MakeDirs(c.Dir, c.repos()); err != nil {
		return Clone{}, err
	}
	lock, err := c.lock(ctx)
	if err != nil {
		return Clone{}, err
	}
	defer lock.Release()
	private.RemoveLeftovers(c.repos(), "clone-*")

	download := c.create
	if safefile.Exists(c.clone()) {
		if err := c.check(ctx); err != nil {
			return Clone{}, err
		}
		download = c.update
	}
	if err := download(ctx); err != nil {
		return Clone{}, fault.Errorf("cannot download %s: %w", Remote, err).Fix("check the network and git's proxy settings, then try again")
	}
	head, err := c.git().output(ctx, "rev-parse", "--verify", upstreamRef+"^{commit}")
	return Clone{c.clone(), head, clock.Seconds(time.Now()), Remote}, err
}

// create gives the clone its name only once it is whole.
func (c Cache) create(ctx context.Context) error {
	staging, err := os.MkdirTemp(c.repos(), "clone-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	clone := filepath.Join(staging, "gaia.git")
	if err := (git{"-c", "clone.defaultRemoteName=origin"}).run(ctx, "clone", "--quiet", "--bare", "--", Remote, clone); err != nil {
		return err
	}
	if _, err := (git{"--git-dir", clone}).output(ctx, "update-ref", upstreamRef, "HEAD"); err != nil {
		return err
	}
	return safefile.Rename(clone, c.clone())
}

func (c Cache) update(ctx context.Context) error {
	return c.git().run(ctx, "fetch", "--quiet", "origin", "+HEAD:"+upstreamRef)
}

// check refuses a cache that has no clone, or a clone of something else.
func (c Cache) check(ctx context.Context) error {
	_, err := findGit()
	err = errors.Join(err, c.noLinks())
	if err != nil {
		return err
	}
	if !safefile.Exists(c.clone()) {
		return fault.Errorf("GAIA's repository has not been cloned").Fix("the developer must run `gaiad engineering --developer-mode setup`")
	}
	// Not `remote get-url`, which would report a mirror that the user's git puts in its place.
	remote, err := c.git().output(ctx, "config", "--local", "--default=", "remote.origin.url")
	if err == nil && remote != Remote {
		err = fmt.Errorf("its remote is %q", plain.Cut(secret.Mask(remote), 200))
	}
	if err != nil && ctx.Err() == nil {
		return fault.Errorf("%s is not a clone of %s: %w", c.clone(), Remote, err).
			Fix("run `%s`, then `gaiad engineering --developer-mode setup`", remedy.MoveAside(c.clone()))
	}
	return err
}

// resolve returns the commit of a ref, or "" if there is no such ref.
func (c Cache) resolve(ctx context.Context, ref string) (string, error) {
	return c.git().output(ctx, "for-each-ref", "--count=1", "--format=%(objectname)", ref)
}
