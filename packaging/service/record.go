package service

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/statefile"
)

const (
	recordName   = "gaiad-service.json"
	recordFormat = 1

	maxValue = 16 << 10 // bytes in a path or a setting
)

const reinstall = "run `gaiad service install` again"

var recordFile = statefile.File[record]{Name: recordName, Format: recordFormat}

var errNoRecord = errors.New("the login service is not installed")

// record is everything that a service is made from. In the host dir, it marks the service as installed.
type record struct {
	Format      int               `json:"format"`
	Name        string            `json:"name"`
	Host        string            `json:"host"`
	Program     string            `json:"program"`
	Environment map[string]string `json:"environment"`
	Withheld    []string          `json:"withheld,omitempty"`
}

func readRecord(host string) (record, error) {
	paths := home.Paths{Host: host}
	r, err := recordFile.Load(paths)
	switch {
	case errors.Is(err, statefile.ErrNewer):
		return record{}, fault.Errorf("%w", err).Fix("use that one, or run `gaiad service uninstall` and then `gaiad service install`")
	case err != nil:
		return record{}, fault.Errorf("%w", err).Fix(reinstall)
	case !recordFile.Exists(paths):
		return record{}, errNoRecord
	case r.Program == "" || r.Host == "" || !strings.HasPrefix(r.Name, everydayName) || filepath.Base(r.Name) != r.Name:
		return record{}, fault.Errorf("%s describes no service", recordFile.Path(paths)).Fix(reinstall)
	case home.Real(r.Host) != home.Real(host):
		return record{}, errNoRecord // this home is a copy, and the service is the original's
	}
	return r, nil
}

func (r record) paths() home.Paths { return home.Paths{Host: r.Host} }

func (r record) path() string { return r.paths().InHost(recordName) }

func (r record) command() []string { return []string{r.Program, "serve", "-m", proc.DaemonModule} }

func (r record) variables() []string { return slices.Sorted(maps.Keys(r.Environment)) }

// checkText refuses what a unit file or a property list cannot hold.
func (r record) checkText() error {
	unfit := func(text string) bool {
		return len(text) > maxValue || !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl)
	}
	const rule = "a service can only hold up to 16 KiB of UTF-8 text without control characters"
	for _, path := range []string{r.Program, r.Host} {
		if unfit(path) {
			return fault.Errorf("cannot use the path %q: %s", path, rule).Fix("rename it")
		}
	}
	for _, name := range r.variables() {
		if unfit(r.Environment[name]) {
			return fault.Errorf("cannot pass on %s: %s", name, rule).Fix("correct or unset it")
		}
	}
	return nil
}

const everydayName = "gaiad"

// nameFor gives each home its own service. The account decides which is the everyday home,
// because a changed HOME still talks to the same service manager.
func nameFor(paths home.Paths) string {
	if account, err := user.Current(); err == nil && (home.Paths{User: account.HomeDir, Host: paths.Host}).IsDefault() {
		return everydayName
	}
	digest := sha256.Sum256([]byte(home.Real(paths.Host)))
	return fmt.Sprintf("%s-%x", everydayName, digest[:4])
}

// ownProgram prefers the link that we were started through, which a package manager keeps across upgrades.
func ownProgram() (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", fmt.Errorf("cannot find the gaiad program: %w", err)
	}
	if typed, err := exec.LookPath(os.Args[0]); err == nil && home.Real(absolute(typed)) == home.Real(program) {
		return absolute(typed), nil
	}
	return program, nil
}

func absolute(path string) string {
	if resolved, err := filepath.Abs(path); err == nil {
		return resolved
	}
	return path
}

// isTemporary recognises where `go run` keeps a program: its work folder, or the build cache.
func isTemporary(program string) bool {
	return regexp.MustCompile(`/(go-build\d+/b\d+/exe|[0-9a-f]{2}/[0-9a-f]{64}-d)/[^/]+$`).MatchString(filepath.ToSlash(program))
}
