package sidecars

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/statefile"
	"gaiad/internal/textfile"
)

const (
	ownFormat  = 1
	ownSuffix  = ".toml"
	maxOwnFile = 64 << 10
	maxService = 128

	maxDefinitions = 256 // in agents.d, and again in GAIA_DAEMON_EXTRA_SPECS
)

// OwnAgent is an agent that the user has defined by a command.
type OwnAgent struct {
	Command    []string          `toml:"command"`
	Dir        string            `toml:"dir,omitempty"`
	Service    string            `toml:"service,omitempty"` // what its /health answers; gaia-agent-<id> if empty
	Autostart  bool              `toml:"autostart"`
	ModelProxy bool              `toml:"model_proxy,omitempty"` // give it LEMONADE_BASE_URL and LEMONADE_API_KEY
	Env        map[string]string `toml:"env,omitempty"`         // may hold secrets
}

type ownFile struct {
	Format int `toml:"format"`
	OwnAgent
	HealthTimeout *float64 `toml:"health_timeout,omitempty"`
}

const ownKeys = "(command is a list of strings, dir and service are strings, autostart and model_proxy " +
	"are true or false, health_timeout is a number, and env is a table of strings; " +
	"a key may appear once, and a Windows path needs single quotes)"

var errNoCommand = errors.New(`"command" is required: a list of the program and its arguments`)

func ownDir(paths home.Paths) string { return paths.InHost("agents.d") }

func ownPath(paths home.Paths, id string) string { return filepath.Join(ownDir(paths), id+ownSuffix) }

var windowsDevice = regexp.MustCompile(`^(con|prn|aux|nul|com\d|lpt\d)$`)

// CheckOwnID says why id cannot name one of the user's own agents. An id also names a file,
// so it must mean the same where file names ignore case.
func CheckOwnID(id string) error {
	if !extraID.MatchString(id) || id != strings.ToLower(id) {
		return fault.Errorf("%q cannot be an agent's id", plain.Cut(id, 80)).
			Fix("use up to 64 lower-case letters, digits, - and _, the first a letter or digit")
	}
	if slices.Contains(reservedIDs, id) || windowsDevice.MatchString(id) {
		return fault.Errorf("the id %q is reserved", id).Fix("choose another")
	}
	return nil
}

func readOwn(paths home.Paths, id string) (spec, error) {
	path := ownPath(paths, id)
	text, err := textfile.ReadUpTo(path, maxOwnFile)
	if err != nil {
		return spec{}, err
	}
	file, err := parseOwn(path, text)
	if err != nil {
		return spec{}, err
	}
	s := conventionalSpec(id)
	s.command, s.dir, s.autostart = file.Command, file.Dir, file.Autostart
	s.modelProxy = file.ModelProxy
	s.ServiceID = cmp.Or(file.Service, s.ServiceID)
	if file.HealthTimeout != nil {
		s.HealthTimeout = *file.HealthTimeout
	}
	for _, name := range slices.Sorted(maps.Keys(file.Env)) {
		s.env = append(s.env, name+"="+file.Env[name])
	}
	return s, nil
}

// parseOwn never quotes a value in its errors, since they are listed and logged.
func parseOwn(path string, text []byte) (file ownFile, err error) {
	faulty := func(format string, args ...any) error {
		return &textfile.SyntaxError{Path: path, Reason: fmt.Sprintf(format, args...)}
	}
	if len(text) > maxOwnFile {
		return file, faulty("the definition is over the limit of %d KiB", maxOwnFile>>10)
	}
	var version struct {
		Format int `toml:"format"`
	}
	_ = textfile.ParseTOML(path, text, &version) // a later format may have other keys, and other types
	if newer := statefile.CheckFormat(path, version.Format, ownFormat); newer != nil {
		return file, newer
	}
	err = textfile.ParseStrictTOML(path, text, &file)
	if syntax, ok := errors.AsType[*textfile.SyntaxError](err); ok {
		syntax.Reason = "this is not a valid definition " + ownKeys // the parser's own words can quote a secret
		if syntax.UnknownKey {
			syntax.Key, syntax.Reason = "", fmt.Sprintf("unknown key %.40q %s", syntax.Key, ownKeys)
		}
		return file, syntax
	}
	if file.HealthTimeout != nil && !(*file.HealthTimeout > 0) {
		return file, faulty(`"health_timeout" must be a number of seconds above 0`)
	}
	if err := file.check(); err != nil {
		return file, faulty("%v", err)
	}
	return file, nil
}

func (a OwnAgent) check() error {
	unfit := func(text string) bool { return strings.ContainsRune(text, 0) || !utf8.ValidString(text) }
	switch {
	case len(a.Command) == 0:
		return errNoCommand
	case !filepath.IsAbs(a.Command[0]):
		return errors.New(`"command" must begin with the absolute path of a program, since a daemon started at login has another PATH`)
	case a.Dir != "" && !filepath.IsAbs(a.Dir):
		return errors.New(`"dir" must be an absolute path`)
	case slices.ContainsFunc(a.Command, unfit), unfit(a.Dir):
		return errors.New("the command and its folder must be UTF-8 text without a NUL")
	case len(a.Service) > maxService || unfit(a.Service) || strings.ContainsFunc(a.Service, unicode.IsControl):
		return fmt.Errorf("the service must be one line of at most %d bytes", maxService)
	}
	for name, value := range a.Env {
		if name == "" || !variableName.MatchString(name) {
			return errors.New("a variable's name must be letters, digits and _, and not begin with a digit")
		}
		if unfit(value) {
			return fmt.Errorf("the value of %s must be UTF-8 text without a NUL", name)
		}
	}
	return nil
}
