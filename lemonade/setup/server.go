package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/keyring"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

// leaseName is how the daemon lists these commands.
const leaseName = "gaiad setup"

// Daemon is what setup needs of the daemon: a *client.Client for a command, and the daemon's own parts behind the setup routes.
type Daemon interface {
	EnsureLemonade(context.Context) (client.Lemonade, error)
	StopLemonade(context.Context) (client.LemonadeStop, error)
	ReconfigureLemonade(context.Context) (client.Reconfigured, error)
	HoldLease(ctx context.Context, name string) (release func(), err error)

	Models(ctx context.Context, all bool) (client.Models, error)
	PullModel(context.Context, client.PullRequest, func(client.Progress)) (client.Progress, error)
	TestModel(context.Context, client.ModelTest, func(client.Progress)) (client.Progress, error)
	InstallBackend(context.Context, client.BackendRequest, func(client.Progress)) (client.Progress, error)

	Install(ctx context.Context, agent string, request client.InstallRequest) (client.HubChange, error)
	InstallStatus(ctx context.Context, agent string) (client.InstallStatus, error)
	VerifyAgent(ctx context.Context, agent string) (client.Verified, error)
}

// Connect returns the home's daemon, starting it if need be.
type Connect func(context.Context) (Daemon, error)

// session is one command's use of the model server.
type session struct {
	paths     home.Paths
	console   Console
	connect   Connect
	external  *modelserver.Endpoint // nil for GAIA's own
	connected Daemon                // nil until it is needed
	release   func()                // ends the lease that keeps GAIA's own from being stopped as idle
}

// daemon connects once only, so that `gaiad stop` is not undone.
func (s *session) daemon(ctx context.Context) (Daemon, error) {
	if s.connected != nil {
		return s.connected, nil
	}
	daemon, err := s.connect(ctx)
	if err == nil {
		s.connected = daemon
	}
	return daemon, err
}

// server returns the server in use. GAIA's own is started, and started again if it has gone.
func (s *session) server(ctx context.Context) (modelserver.Endpoint, error) {
	if s.external != nil {
		return *s.external, nil
	}
	daemon, err := s.daemon(ctx)
	if err == nil {
		_, err = daemon.EnsureLemonade(ctx) // before the lease, which would keep an older version from making way for the wanted one
	}
	if err == nil && s.release == nil {
		s.release, err = daemon.HoldLease(ctx, leaseName)
	}
	if err != nil {
		return modelserver.Endpoint{}, err
	}
	return lemonade.Own(s.paths)
}

// named is the external server for the daemon to use, since this shell may name another than the daemon's.
func (s *session) named() *client.NamedServer {
	if s.external == nil {
		return nil
	}
	return &client.NamedServer{BaseURL: s.external.BaseURL, APIKey: s.external.Key}
}

func (s *session) close() {
	if s.release != nil {
		s.release()
	}
}

// useCurrent picks the server that the environment and config.json name.
func (s *session) useCurrent() error {
	target, err := lemonade.Choose(s.paths)
	if err != nil || !target.External() {
		return err
	}
	server, err := lemonade.Locate(s.paths)
	s.external = &server
	return err
}

// useExternal picks a server by its address, without saving the choice.
func (s *session) useExternal(ctx context.Context, address, key string) error {
	address, bare, err := lemonade.TypedURL(address)
	if err != nil {
		return fmt.Errorf("--lemonade-url %w", err)
	}
	config, err := settings.LoadConfig(s.paths.Config)
	saved, _ := settings.NormalizeURL(config.LemonadeBaseURL)
	isSaved := saved == address || (bare && saved == strings.TrimSuffix(address, "/api/v1")+"/v1")
	if err == nil && key == "" && isSaved {
		key, err = lemonade.Target{Source: client.SourceConfig, BaseURL: address, Config: config}.StoredKey(ctx, s.paths)
	}
	s.external = &modelserver.Endpoint{BaseURL: address, Key: cmp.Or(key, lemonade.EnvKey()), External: true}
	if bare {
		*s.external = s.external.FindPrefix(ctx)
	}
	return err
}

// saveChoice makes the server picked the home's, in preference to any that the environment names.
func (s *session) saveChoice(ctx context.Context, newKey string) error {
	changes, address := settings.Changes{"lemonade_mode": string(settings.ModeGAIA)}, ""
	if s.external != nil {
		address = s.external.BaseURL
		changes = settings.Changes{"lemonade_mode": string(settings.ModeExternal), "lemonade_base_url": address}
	}
	fromEnv, err := settings.NormalizeURL(os.Getenv("LEMONADE_BASE_URL"))
	if err == nil && fromEnv != address && os.Getenv("GAIA_LEMONADE_EMBEDDED") != "1" {
		changes["lemonade_env_url_ignored"] = fromEnv
		s.console.Say("LEMONADE_BASE_URL=%s is ignored from now on", fromEnv)
	}
	if newKey != "" {
		if err := keyring.For(s.paths).Set(ctx, keyring.ServerKey, newKey); err != nil {
			return fmt.Errorf("%w; gaiad keeps no key in a plain file, so leave out --api-key-stdin and set LEMONADE_API_KEY", err)
		}
		changes["lemonade_api_key_stored"] = true
	}
	notes, err := save(s.paths, changes)
	if err == nil {
		var overridden []string
		overridden, err = Announce(ctx, s.daemon)
		notes = append(notes, overridden...)
	}
	for _, note := range notes {
		s.console.Say("%s", note)
	}
	return err
}

// Configure saves a setting as a person typed it, unless that would leave the home with no model
// server. It returns what else they should know.
func Configure(paths home.Paths, key, text string) (notes []string, err error) {
	value, err := settings.Parse(key, text)
	if err != nil {
		return nil, err
	}
	if model, given := value.(string); given && key == "default_model" {
		return save(paths, settings.DefaultModelChanges(model))
	}
	return save(paths, settings.Changes{key: value})
}

// ChoosesServer reports whether a running daemon must hear of a change to the setting.
func ChoosesServer(key string) bool {
	return key == "lemonade_mode" || key == "lemonade_base_url" || key == "lemonade_env_url_ignored"
}

func save(paths home.Paths, changes settings.Changes) (notes []string, err error) {
	before, unreadable := settings.LoadConfig(paths.Config) // Save says what is wrong, unless the change repairs it
	after := func(key, old string) string {
		if value, changed := changes[key]; changed {
			old, _ = value.(string)
		}
		return old
	}
	mode := settings.ServerMode(after("lemonade_mode", string(before.LemonadeMode)))
	address := after("lemonade_base_url", before.LemonadeBaseURL)
	_, setsMode := changes["lemonade_mode"]
	_, setsAddress := changes["lemonade_base_url"]
	_, setsKey := changes["lemonade_api_key_stored"]
	oldAddress, _ := settings.NormalizeURL(before.LemonadeBaseURL)
	returnsToOwn := mode == settings.ModeGAIA || (mode == "" && before.LemonadeMode == settings.ModeExternal)
	switch {
	case unreadable != nil && (setsAddress || mode == settings.ModeExternal):
		return nil, unreadable
	case (setsMode || setsAddress) && mode == settings.ModeExternal && address == "":
		return nil, fault.Errorf("lemonade_mode cannot be external without a lemonade_base_url").Fix("`gaiad init --lemonade-url URL` sets both")
	case setsMode && returnsToOwn && len(lemonade.Installed(paths)) == 0:
		return nil, cmp.Or[error](unreadable, fault.Errorf("GAIA's own Lemonade is not installed").
			Fix("`gaiad init --gaia-lemonade` installs it and switches to it"))
	case setsAddress && address != oldAddress && before.LemonadeAPIKeyStored && !setsKey:
		changes["lemonade_api_key_stored"] = false
		notes = append(notes, "The stored key belongs to the previous server and is no longer used")
	}
	if err := settings.Save(paths, changes); err != nil {
		return nil, err
	}
	if setsMode || setsAddress {
		err = lemonade.RecordChoice(paths)
	}
	return notes, err
}

// Announce tells a running daemon that the choice of server has changed, and returns what came of it.
func Announce(ctx context.Context, connect Connect) (notes []string, err error) {
	daemon, err := connect(ctx)
	if errors.Is(err, client.ErrNotRunning) {
		return nil, nil
	}
	var outcome client.Reconfigured
	if err == nil {
		outcome, err = daemon.ReconfigureLemonade(ctx)
	}
	switch {
	case err != nil:
		return nil, fault.Errorf("the change is saved, but the running daemon did not take it up: %w", err).Fix("run `gaiad restart`")
	case outcome.Source == client.SourceEnv:
		return []string{"The running daemon has LEMONADE_BASE_URL set, which overrides this; unset it and run `gaiad restart`"}, nil
	case outcome.Action == "stopped_gaia_lemonade":
		return []string{"Stopped GAIA's own Lemonade"}, nil
	case outcome.Action == "starting_gaia_lemonade":
		return []string{"Starting GAIA's own Lemonade"}, nil
	}
	return nil, nil
}

// InstallBackend has GAIA's own Lemonade install a backend, named as in llamacpp:vulkan.
func InstallBackend(ctx context.Context, paths home.Paths, spec string, connect Connect, console Console) error {
	target, err := lemonade.Choose(paths)
	switch {
	case err != nil:
		return err
	case target.External():
		return fault.Errorf("the server in use is %s, and gaiad installs nothing on an external one", target.BaseURL).
			Fix("install the backend there")
	case len(lemonade.Installed(paths)) == 0:
		return fault.Errorf("Lemonade is not installed").Fix("run `gaiad lemonade install` first")
	}
	s := &session{paths: paths, console: console, connect: connect}
	return s.installBackend(ctx, spec)
}

func (s *session) installBackend(ctx context.Context, spec string) error {
	daemon, err := s.daemon(ctx)
	if err != nil {
		return err
	}
	s.console.Say("Installing the backend %s", spec)
	_, err = daemon.InstallBackend(ctx, client.BackendRequest{Backend: spec}, Watch(s.console, ProgressEvent{}))
	return err
}
