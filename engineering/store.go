// Package engineering lets a developer hand a problem to their own coding app: an approved snapshot
// becomes a job, which the app reads and reports on. GAIA's flagship agent works on the same files
// under the same locks, so their formats are GAIA's.
//
// A Store is the developer's side, and a Session the coding app's.
package engineering

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"gaiad/engineering/private"
	"gaiad/engineering/repo"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
)

// lockLimit is how long the lock of a job or of a pairing is awaited.
const lockLimit = 15 * time.Second

// Options say where a store is, and who may open it.
type Options struct {
	DeveloperMode bool
	Root          string // if empty, $GAIA_ENGINEERING_HOME, else ~/.gaia/engineering
	Paths         home.Paths
	Program       string // this binary, which the coding app runs as the bridge
}

// Store is one engineering root.
type Store struct {
	root    string
	cache   repo.Cache
	paths   home.Paths
	program string
}

// Open makes no folder. The first change does.
func Open(options Options) (*Store, error) {
	if !options.DeveloperMode {
		return nil, fault.Errorf("engineering mode is only for developers").Fix("add --developer-mode")
	}
	user, usual := options.Paths.User, ""
	if user != "" {
		usual = filepath.Join(user, ".gaia", "engineering")
	}
	root := cmp.Or(options.Root, os.Getenv("GAIA_ENGINEERING_HOME"), usual)
	if root == "" {
		return nil, fault.Errorf("cannot find your home folder").Fix("name a folder with --root")
	}
	root, err := filepath.Abs(home.ExpandTilde(root, user))
	if err == nil {
		err = private.NoLinks(root)
	}
	if err != nil {
		return nil, err
	}
	s := &Store{root: home.Real(root), paths: options.Paths, program: options.Program}
	s.cache.Dir = filepath.Join(s.root, "cache")
	if usual != "" && s.root == home.Real(usual) {
		s.cache.Dir = filepath.Join(filepath.Dir(s.root), "cache", "engineering")
	}
	return s, nil
}

// makeDirs makes a folder below the root. A root that exists may be any folder of the user's, so it keeps its mode.
func (s *Store) makeDirs(names ...string) error {
	var dirs []string
	if !safefile.Exists(s.root) {
		dirs = append(dirs, s.root)
	}
	for i := range names {
		dirs = append(dirs, s.in(names[:i+1]...))
	}
	return private.MakeDirs(dirs...)
}

func (s *Store) in(names ...string) string { return filepath.Join(s.root, filepath.Join(names...)) }

// Backend is a coding app.
type Backend string

// The backends.
const (
	Claude Backend = "claude"
	Codex  Backend = "codex"
)

func (b Backend) check() error {
	if b != Claude && b != Codex {
		return fault.Errorf("there is no backend %.40q", string(b)).Fix("choose claude or codex")
	}
	return nil
}

func (b Backend) title() string {
	if b == Claude {
		return "Claude Code"
	}
	return "Codex"
}
