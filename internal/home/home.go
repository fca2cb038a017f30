// Package home finds the folders and files that gaiad shares with GAIA.
package home

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"gaiad/internal/fault"
)

// Paths are the absolute locations of one GAIA home.
type Paths struct {
	User     string // the user's own home folder; empty if unknown
	Root     string // $GAIA_HOME, else ~/.gaia
	State    string // holds agents/; unlike Root, it follows $GAIA_CONFIG_DIR
	Host     string // the daemon's own folder
	Lemonade string // the embedded model server's folder
	Config   string // GAIA's config.json
	Vault    string // GAIA's encrypted secrets, if it has made that file; empty if unknown
}

// Resolve finds the home that this process's environment names.
func Resolve() (Paths, error) { return ResolveFrom(os.Getenv) }

// ResolveFrom finds the home named by another environment.
func ResolveFrom(getenv func(string) string) (Paths, error) {
	user := getenv("HOME")
	if runtime.GOOS == "windows" {
		user = cmp.Or(getenv("USERPROFILE"), user)
	}
	gaiaHome := expand(getenv("GAIA_HOME"), user, getenv)
	configDir := expand(getenv("GAIA_CONFIG_DIR"), user, getenv)
	if gaiaHome == "" && user == "" {
		return Paths{}, errors.New("cannot find your home folder: set HOME (USERPROFILE on Windows) or GAIA_HOME")
	}

	root := cmp.Or(gaiaHome, filepath.Join(user, ".gaia"))
	paths := Paths{
		User:   user,
		Root:   root,
		State:  cmp.Or(gaiaHome, configDir, root),
		Host:   cmp.Or(getenv("GAIA_DAEMON_HOME"), filepath.Join(root, "host")),
		Config: cmp.Or(getenv("GAIA_CONFIG_FILE"), filepath.Join(cmp.Or(configDir, root), "config.json")),
	}
	for _, path := range []*string{&paths.Root, &paths.State, &paths.Host, &paths.Config} {
		absolute, err := filepath.Abs(*path)
		if err != nil {
			return Paths{}, fault.Errorf("cannot resolve %s: %w", *path, err).Fix("set GAIA_HOME to an absolute path")
		}
		*path = absolute
	}
	paths.Lemonade = Real(filepath.Join(paths.Root, "lemonade"))
	paths.Vault = expand(getenv("GAIA_VAULT_FILE"), user, getenv)
	if paths.Vault == "" && user != "" {
		paths.Vault = filepath.Join(paths.Connectors(), "vault.enc")
	}
	return paths, nil
}

// Agents is the folder that holds one folder per agent.
func (p Paths) Agents() string { return filepath.Join(p.State, "agents") }

// Connectors is the folder that all of the user's homes share, as they do the credential store. It is empty if unknown.
func (p Paths) Connectors() string {
	if p.User == "" {
		return ""
	}
	return filepath.Join(p.User, ".gaia", "connectors")
}

// InHost names a file in the daemon's folder.
func (p Paths) InHost(name string) string { return filepath.Join(p.Host, name) }

// Log is the daemon's log file.
func (p Paths) Log() string { return p.InHost("daemon.log") }

// Settings is gaiad's own settings file.
func (p Paths) Settings() string { return p.InHost("gaiad.toml") }

// IsDefault tells the user's everyday home from a scratch one.
func (p Paths) IsDefault() bool {
	return p.User != "" && Real(p.Host) == Real(filepath.Join(p.User, ".gaia", "host"))
}

// MakeHost creates the daemon's folder. An existing one keeps its mode.
func (p Paths) MakeHost() error {
	if err := os.MkdirAll(p.Host, 0o700); err != nil {
		return fault.Errorf("cannot create gaiad's folder: %w", err).Fix("fix its permissions or set GAIA_HOME")
	}
	return nil
}

// Real resolves the symbolic links in as much of path as exists.
func Real(path string) string {
	path = filepath.Clean(path)
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Real(parent), filepath.Base(path))
	}
	return path
}

// Contains reports whether path lies below dir once links are resolved.
func Contains(dir, path string) bool {
	relative, err := filepath.Rel(Real(dir), Real(path))
	return err == nil && relative != "." && filepath.IsLocal(relative)
}

// ExpandTilde replaces a leading ~ with the user's home folder.
func ExpandTilde(path, user string) string {
	rest, found := strings.CutPrefix(path, "~")
	if !found || user == "" || (rest != "" && !os.IsPathSeparator(rest[0])) {
		return path
	}
	return user + rest
}

var variable = regexp.MustCompile(`\$\w+|\$\{[^}]+\}|%\w+%`)

// expand follows Python's expandvars, which leaves an unset variable as it is written.
func expand(value, user string, getenv func(string) string) string {
	value = ExpandTilde(strings.TrimSpace(value), user)
	return variable.ReplaceAllStringFunc(value, func(reference string) string {
		if reference[0] == '%' && runtime.GOOS != "windows" {
			return reference
		}
		return cmp.Or(getenv(strings.Trim(reference, "${}%")), reference)
	})
}

// pathSetting matches the variables that gaiad or its children read, and whose names say that they hold a path.
var pathSetting = regexp.MustCompile(
	`^((GAIA|LEMONADE|HF|SSL|REQUESTS|CURL)(_\w+)?_(DIR|FILE|HOME|CACHE|BUNDLE|PATH|SPECS)|GAIA_PYTHON|HOME|TMPDIR)$`)

// Anchor makes a variable's relative path absolute, for a process that will have another working directory.
func Anchor(name, value string) string {
	isCommand := name == "GAIA_PYTHON" && filepath.Base(value) == value
	if !pathSetting.MatchString(name) || isCommand || strings.TrimSpace(value) == "" ||
		filepath.IsAbs(value) || strings.ContainsAny(value[:1], "~$%") {
		return value
	}
	if absolute, err := filepath.Abs(value); err == nil {
		return absolute
	}
	return value
}
