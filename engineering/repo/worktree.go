package repo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"gaiad/engineering/private"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
)

// Worktree is a job's checkout, as its record has it.
type Worktree struct {
	Path       string `json:"path"`
	Branch     string `json:"branch"`
	BaseCommit string `json:"base_commit"`
	Repository string `json:"repository"`
}

// Checkout is the part of the cache that belongs to one job, whether or not it exists yet.
type Checkout struct {
	cache      Cache
	id, branch string
}

// Checkout takes the branch from the job's recorded worktree, if any: GAIA has not always named it as we do.
func (c Cache) Checkout(id string, recorded *Worktree) Checkout {
	if recorded != nil && recorded.Branch == "codex/engineering-"+id {
		return Checkout{c, id, recorded.Branch}
	}
	return Checkout{c, id, "gaia/engineering-" + id}
}

// Path is where the worktree belongs.
func (k Checkout) Path() string { return filepath.Join(k.cache.worktrees(), k.id) }

func (k Checkout) staging() string   { return filepath.Join(k.cache.worktrees(), ".new", k.id) }
func (k Checkout) branchRef() string { return "refs/heads/" + k.branch }
func (k Checkout) baseRef() string   { return "refs/gaia/bases/" + k.id }
func (k Checkout) git() git          { return git{"--no-optional-locks", "-C", k.Path()} }

// Ensure makes the worktree, or checks the one that is there.
func (k Checkout) Ensure(ctx context.Context) (Worktree, error) {
	if err := k.cache.check(ctx); err != nil {
		return Worktree{}, err
	}
	lock, err := k.cache.lock(ctx)
	if err != nil {
		return Worktree{}, err
	}
	defer lock.Release()
	exists := safefile.Exists(k.Path())
	if exists {
		if err := k.check(ctx); err != nil {
			return Worktree{}, err
		}
	}
	base, err := k.pinBase(ctx)
	if err == nil && !exists {
		err = k.create(ctx, base)
	}
	return Worktree{k.Path(), k.branch, base, k.cache.clone()}, err
}

func (k Checkout) pinBase(ctx context.Context) (string, error) {
	base, err := k.cache.resolve(ctx, k.baseRef())
	if err != nil || base != "" {
		return base, err
	}
	if _, err := k.cache.git().output(ctx, "update-ref", k.baseRef(), upstreamRef); err != nil {
		return "", fault.Errorf("%w", err).Fix("the developer must run `gaiad engineering --developer-mode setup`")
	}
	return k.cache.resolve(ctx, k.baseRef())
}

// create checks the files out under another name, so that a worktree that exists is a whole one.
func (k Checkout) create(ctx context.Context, base string) error {
	if err := private.MakeDirs(k.cache.worktrees(), filepath.Dir(k.staging())); err != nil {
		return err
	}
	k.forget(ctx, k.staging(), k.Path())
	tip, err := k.cache.resolve(ctx, k.branchRef())
	if err != nil {
		return err
	}
	add := []string{"worktree", "add", "--quiet", k.staging(), k.branch}
	if tip == "" {
		add = []string{"worktree", "add", "--quiet", "-b", k.branch, k.staging(), base}
	}
	if err := k.cache.git().run(ctx, add...); err != nil {
		return err
	}
	_, err = k.cache.git().output(context.WithoutCancel(ctx), "worktree", "move", k.staging(), k.Path())
	return err
}

// forget drops worktrees that are unfinished or already gone. `worktree prune` would also drop the developer's own.
func (k Checkout) forget(ctx context.Context, paths ...string) {
	for _, path := range paths {
		_ = os.RemoveAll(path)
		_, _ = k.cache.git().output(ctx, "worktree", "remove", "--force", "--force", path) // fails if git never knew it
	}
}

// check refuses a folder that is not this job's worktree.
func (k Checkout) check(ctx context.Context) error {
	if err := private.NoLinks(k.Path()); err != nil {
		return err
	}
	common, err := k.git().output(ctx, "rev-parse", "--git-common-dir")
	if !filepath.IsAbs(common) {
		common = filepath.Join(k.Path(), common)
	}
	if err != nil || home.Real(common) != home.Real(k.cache.clone()) {
		return errors.Join(fault.Errorf("%s is not a worktree of %s", k.Path(), k.cache.clone()).Fix("run `%s`", remedy.MoveAside(k.Path())), err)
	}
	head, err := k.git().output(ctx, "rev-parse", "--symbolic-full-name", "HEAD")
	if err == nil && head != k.branchRef() {
		return fault.Errorf("%s is no longer on the branch %s", k.Path(), k.branch).Fix("run `git switch %s` there", k.branch)
	}
	return err
}

// Head returns the worktree's commit, and whether a file differs from it or is untracked.
func (k Checkout) Head(ctx context.Context) (commit string, dirty bool, err error) {
	if err := k.cache.check(ctx); err != nil {
		return "", false, err
	}
	if !safefile.Exists(k.Path()) {
		return "", false, fault.Errorf("%s is gone", k.Path()).Fix("have the coding app call prepare_worktree with a new operation_id")
	}
	if err := k.check(ctx); err != nil {
		return "", false, err
	}
	commit, err = k.git().output(ctx, "rev-parse", "HEAD")
	if err != nil {
		return "", false, err
	}
	changes, err := k.git().output(ctx, "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
	return commit, changes != "", err
}

// Removable lists what Remove would delete. It fails if that could lose work.
func (k Checkout) Removable(ctx context.Context) (parts []string, err error) {
	if safefile.Exists(k.Path()) {
		_, dirty, err := k.Head(ctx)
		if err != nil {
			return nil, err
		}
		if dirty {
			return nil, fmt.Errorf("%s has changes that are not committed", k.Path())
		}
		parts = append(parts, "the worktree "+k.Path()+", with the files that git ignores there")
	}
	if !safefile.Exists(k.cache.clone()) {
		return parts, k.cache.noLinks()
	}
	if err := k.cache.check(ctx); err != nil {
		return nil, err
	}
	tip, err := k.cache.resolve(ctx, k.branchRef())
	if err != nil || tip == "" {
		return parts, err
	}
	unpushed, err := k.cache.git().output(ctx, "rev-list", "--max-count=1", "--ignore-missing",
		tip, "--not", "--remotes", upstreamRef, k.baseRef(), "--")
	if err == nil && unpushed != "" {
		return nil, fmt.Errorf("the branch %s has commits that are not pushed", k.branch)
	}
	return append(parts, "the branch "+k.branch+", which has no unpushed commit"), err
}

// Remove deletes the worktree and the job's refs, unless that could lose work.
func (k Checkout) Remove(ctx context.Context) error {
	if !safefile.Exists(k.cache.clone()) {
		_, err := k.Removable(ctx)
		return err
	}
	lock, err := k.cache.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Release()
	if _, err := k.Removable(ctx); err != nil {
		return err
	}
	if safefile.Exists(k.Path()) {
		if err := k.cache.git().run(ctx, "worktree", "remove", k.Path()); err != nil {
			return err
		}
	}
	k.forget(ctx, k.staging(), k.Path())
	tip, err := k.cache.resolve(ctx, k.branchRef())
	if tip != "" { // unlike update-ref, this refuses a branch that another worktree is on
		_, err = k.cache.git().output(ctx, "branch", "--delete", "--force", k.branch)
	}
	if err == nil {
		_, err = k.cache.git().output(ctx, "update-ref", "-d", k.baseRef())
	}
	return err
}
