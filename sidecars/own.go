package sidecars

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/safefile"
)

// AddOwn defines an agent of the user's own, and returns the path of its file. It needs no daemon.
// The folder and the program are made absolute, since a daemon started at login has another PATH.
func AddOwn(ctx context.Context, paths home.Paths, id string, agent OwnAgent) (path string, err error) {
	c, err := openCatalog(paths)
	if err != nil {
		return "", err
	}
	err = cmp.Or(c.checkOwnID(id), agent.resolve())
	if err == nil {
		err = agent.check()
	}
	if err != nil {
		return "", err
	}
	text := bytes.NewBufferString("# An agent of your own. A change applies at its next start.\n")
	if err := toml.NewEncoder(text).Encode(ownFile{Format: ownFormat, OwnAgent: agent}); err != nil {
		return "", err
	}
	path = ownPath(paths, id)
	if _, err := parseOwn(path, text.Bytes()); err != nil {
		return "", err
	}
	return path, createOwn(ctx, paths, id, text.Bytes())
}

func createOwn(ctx context.Context, paths home.Paths, id string, text []byte) error {
	path := ownPath(paths, id)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return fault.Errorf("%w", err).Fix("fix the folder's permissions")
	}
	lock, err := filelock.Wait(ctx, filepath.Dir(path)+".lock", 10*time.Second)
	if err != nil {
		return err
	}
	defer lock.Release()
	if _, err := os.Lstat(path); err == nil {
		return fault.Errorf("agent %q exists already", id).Fix("edit %s, or run `gaiad agents remove %s` first", path, id)
	}
	ids, err := ownIDs(paths)
	if err != nil {
		return err
	}
	if len(ids) >= maxDefinitions {
		return fault.Errorf("you have %d agents of your own, and the limit is %d", len(ids), maxDefinitions).
			Fix("run `gaiad agents remove` on one first")
	}
	return safefile.Write(path, text)
}

// RemoveOwn deletes the file of one of the user's own agents, whatever it holds. It stops nothing.
func RemoveOwn(paths home.Paths, id string) error {
	path := ownPath(paths, id)
	if _, err := os.Lstat(path); !extraID.MatchString(id) || errors.Is(err, fs.ErrNotExist) {
		return fault.Errorf("%q is not one of your own agents, which are the files in %s", id, ownDir(paths)).
			Fix("`gaiad stop-agent` stops any agent, and `gaiad hub uninstall` removes an installed one")
	}
	return safefile.Remove(path)
}

// resolve takes a relative program from the agent's folder, where its arguments are taken from too.
func (a *OwnAgent) resolve() (err error) {
	a.Dir, err = filepath.Abs(a.Dir)
	if err != nil {
		return err
	}
	if !safefile.IsFolder(a.Dir) {
		return fault.Errorf("%s is not a folder", a.Dir).Fix("create it, or name another")
	}
	if len(a.Command) == 0 {
		return errNoCommand
	}
	program := a.Command[0]
	if !filepath.IsAbs(program) && filepath.Base(program) != program && program != "" {
		program = filepath.Join(a.Dir, program)
	}
	program, err = exec.LookPath(program)
	if err == nil {
		program, err = filepath.Abs(program) // links stay: a venv's python is one
	}
	if err != nil {
		return fault.Errorf("cannot run %q: %w", a.Command[0], cmp.Or(errors.Unwrap(err), err)).
			Fix("give the path of a program, and its arguments as separate words")
	}
	a.Command = append([]string{program}, a.Command[1:]...)
	return nil
}

// Autostart begins the user's own agents that ask for it, and reports the files that cannot be used.
func (s *Supervisor) Autostart() {
	own, faults := s.catalog.ownSpecs()
	for _, err := range faults {
		s.Events.Warn("agent.definition", "", "%v", err)
	}
	for _, spec := range own {
		if !spec.autostart {
			continue
		}
		if err := s.Begin(spec.id, client.EnsureRequest{}); err != nil {
			s.Events.Warn("agent.failed", spec.id, "%s did not start with gaiad: %v", spec.id, err)
		}
	}
}

// ownIDs lists the names of the files that should each define an agent, without their suffix.
func ownIDs(paths home.Paths) (ids []string, err error) {
	entries, err := os.ReadDir(ownDir(paths))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Errorf("cannot list your own agents: %w", err).Fix("fix the folder's permissions")
	}
	for _, entry := range entries {
		id, isTOML := strings.CutSuffix(entry.Name(), ownSuffix)
		if isTOML && !strings.HasPrefix(id, ".") { // editors keep their drafts in hidden files
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// ownSpecs reads the user's own agents afresh, in the order of their ids.
func (c catalog) ownSpecs() (specs []spec, faults []error) {
	ids, err := ownIDs(c.paths)
	if err != nil {
		return nil, []error{err}
	}
	if len(ids) > maxDefinitions {
		faults = append(faults, fault.Errorf("%s has %d agents, and the limit is %d, so those from %.64q on are not listed or started with gaiad",
			ownDir(c.paths), len(ids), maxDefinitions, ids[maxDefinitions]).Fix("delete some of the files"))
		ids = ids[:maxDefinitions]
	}
	for _, id := range ids {
		if err := c.checkOwnID(id); err != nil {
			faults = append(faults, fmt.Errorf("%s is ignored: %w", ownPath(c.paths, id), err))
		} else if found, err := readOwn(c.paths, id); err == nil {
			specs = append(specs, found)
		} else {
			faults = append(faults, fault.Errorf("%w", err).Fix("%s", ownRemedy(id)))
		}
	}
	return specs, faults
}

func ownRemedy(id string) string { return "correct the file, or run `gaiad agents remove " + id + "`" }

func (c catalog) checkOwnID(id string) error {
	if _, taken := c.fixed[id]; taken {
		return fault.Errorf("gaiad has an agent %q already", id).Fix("choose another id")
	}
	return CheckOwnID(id)
}
