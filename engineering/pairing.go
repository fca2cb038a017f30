package engineering

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"gaiad/engineering/private"
	"gaiad/internal/fault"
	"gaiad/internal/filelock"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

const (
	// ServerName is what the coding app calls the bridge.
	ServerName = "gaia-engineering"

	// TokenVariable carries the pairing's token to the bridge.
	TokenVariable = "GAIA_ENGINEERING_TOKEN"
)

// clientConfig is <backend>.json, in the layout of Claude Code's MCP settings.
type clientConfig struct {
	Servers map[string]serverConfig `json:"mcpServers"`
}

type serverConfig struct {
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
}

// clientAuth is <backend>.auth.json.
type clientAuth struct {
	TokenSHA256 string `json:"token_sha256"`
}

// Connection tells the developer how to add the bridge to a coding app. It never holds the token.
type Connection struct {
	Backend           Backend `json:"backend"`
	ConfigurationFile string  `json:"configuration_file"`
	AddCommand        string  `json:"add_command"`
	Message           string  `json:"message"`
}

func (s *Store) configFile(b Backend) string { return s.in("clients", string(b)+".json") }
func (s *Store) authFile(b Backend) string   { return s.in("clients", string(b)+".auth.json") }

// pendingFile is the configuration until the pair is whole. It tells a killed pairing from a file that someone deleted.
func (s *Store) pendingFile(b Backend) string { return s.in("clients", string(b)+".pending") }

func (s *Store) lockPairing(ctx context.Context, backend Backend) (*filelock.Lock, error) {
	if err := backend.check(); err != nil {
		return nil, err
	}
	if err := s.makeDirs("clients"); err != nil {
		return nil, err
	}
	return private.Lock(ctx, s.in("clients", string(backend)+".lock"), lockLimit)
}

// Connect pairs a coding app. It keeps a pair that exists.
func (s *Store) Connect(ctx context.Context, backend Backend) (Connection, error) {
	lock, err := s.lockPairing(ctx, backend)
	if err != nil {
		return Connection{}, err
	}
	defer lock.Release()
	if s.isUnpaired(backend) {
		err = s.pair(backend)
	} else {
		_, err = s.readPair(backend)
	}
	return Connection{
		Backend: backend, ConfigurationFile: s.configFile(backend), AddCommand: s.addCommand(backend),
		Message: "Run add_command once to add the server to " + backend.title() +
			". The configuration file holds the token, so keep it private. " +
			"A pairing opens no job until you share one.",
	}, err
}

func (s *Store) isUnpaired(backend Backend) bool {
	return !safefile.Exists(s.configFile(backend)) && (!safefile.Exists(s.authFile(backend)) || safefile.Exists(s.pendingFile(backend)))
}

func (s *Store) pair(backend Backend) error {
	if err := private.NoLinks(s.pendingFile(backend), s.authFile(backend)); err != nil {
		return err
	}
	private.RemoveLeftovers(s.in("clients"), "."+string(backend)+".*.tmp")
	token := secret.New()
	server := serverConfig{s.program, s.bridgeArgs(backend, s.root), map[string]string{TokenVariable: token, "GAIA_DEVELOPER_MODE": "1"}}
	if err := safefile.WriteJSON(s.pendingFile(backend), clientConfig{map[string]serverConfig{ServerName: server}}); err != nil {
		return err
	}
	if err := safefile.WriteJSON(s.authFile(backend), clientAuth{digest(token)}); err != nil {
		return err
	}
	return safefile.Rename(s.pendingFile(backend), s.configFile(backend))
}

func (s *Store) readPair(backend Backend) (auth clientAuth, err error) {
	if err := private.NoLinks(s.root, s.in("clients")); err != nil {
		return auth, err
	}
	connect := "run `gaiad engineering --developer-mode connect " + string(backend) + "`"
	if s.isUnpaired(backend) {
		return auth, fault.Errorf("%s is not paired", backend.title()).Fix("the developer must %s", connect)
	}
	err = readRecord(s.configFile(backend), &Fields{})
	if err == nil {
		err = readRecord(s.authFile(backend), &auth)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("one of its two files is missing")
	}
	if err != nil {
		return auth, fault.Errorf("the pairing of %s is damaged: %w", backend.title(), err).
			Fix("delete %s and %s, then %s", s.configFile(backend), s.authFile(backend), connect)
	}
	return auth, nil
}

func (s *Store) bridgeArgs(backend Backend, root string) []string {
	return []string{"mcp", "engineering", "--developer-mode", "--backend", string(backend), "--root", root}
}

// addCommand names the token's file, since either app's own way to set a variable puts its value on the command line.
func (s *Store) addCommand(backend Backend) string {
	add := []string{"codex", "mcp", "add"}
	if backend == Claude {
		add = []string{"claude", "mcp", "add", "--scope", "user"}
	}
	return strings.Join(slices.Concat(add, []string{ServerName, "--", remedy.Quote(s.program)},
		s.bridgeArgs(backend, remedy.Quote(s.root)), []string{"--pairing-file", remedy.Quote(s.configFile(backend))}), " ")
}

// TokenIn returns the token in a pairing's configuration file.
func TokenIn(path string) (string, error) {
	var config clientConfig
	if err := readRecord(path, &config); err != nil {
		return "", fault.Errorf("cannot read the pairing: %w", err).Fix("run `gaiad engineering --developer-mode connect`")
	}
	return config.Servers[ServerName].Env[TokenVariable], nil
}
