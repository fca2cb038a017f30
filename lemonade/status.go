package lemonade

import (
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/modelserver"
)

// statusTimeout is short, as a person is watching and a blocked health call is an answer too.
const statusTimeout = time.Second

// Status describes the server. It waits for no start or stop, changes nothing and never counts as use.
func (s *Server) Status(ctx context.Context) client.LemonadeStatus {
	status := client.LemonadeStatus{
		LogPath:  filepath.Join(filepath.Dir(s.paths.Config), "logs", "lemonade.log"),
		Embedded: s.embeddedStatus(ctx),
	}
	target, err := InUse(ctx, s.paths)
	status.ExternalURL = target.BaseURL
	if err != nil {
		status.ConfigError = err.Error()
	}
	return status
}

func (s *Server) embeddedStatus(ctx context.Context) client.EmbeddedStatus {
	var past history
	var ensuring bool
	s.update(func() { past, ensuring = s.history, s.ensuring != nil })
	status := client.EmbeddedStatus{
		Models: []client.LoadedModel{}, Installed: append([]string{}, Installed(s.paths)...), Backends: s.backends(),
		Restarts: past.restarts, LastCrash: past.lastCrash, StartError: past.startError, LogPath: s.LogPath(),
	}
	if past.lastCrash != "" {
		status.LastCrashAt = clock.Seconds(past.lastCrashAt)
	}
	switch found := s.find(ctx); {
	case found != nil:
		var h modelserver.Health
		status.State, h = s.condition(ctx, found, statusTimeout, probeTimeout)
		status.PID, status.Port, status.BaseURL = found.PID, found.Port, found.baseURL()
		status.Version, status.StartedAt, status.Models = found.Version, found.StartedAt, LoadedModels(h)
		if status.State == client.LemonadeBusy {
			status.Models = s.stillLoaded(found)
		}
	case ensuring:
		status.State = client.LemonadeStarting
	case past.down && time.Now().Before(past.restartAt):
		status.State, status.RestartInSeconds = client.LemonadeRestarting, new(time.Until(past.restartAt).Seconds())
	case len(status.Installed) == 0:
		status.State = client.LemonadeNotInstalled
	default:
		status.State = client.LemonadeStopped
	}
	s.describeVersions(&status)
	return status
}

func (s *Server) describeVersions(status *client.EmbeddedStatus) {
	want := s.wanted()
	status.WantedVersion, status.WantedBy = want.version, want.by
	next := s.startOrder(want)
	if len(next) == 0 {
		return
	}
	if status.Version != "" && status.Version != next[0] {
		status.NewerVersion = next[0]
	}
	status.VersionNote, status.VersionFix = s.versionNote(cmp.Or(status.Version, next[0]), want, status.Installed)
}

// backends reads the disk rather than asking the server, so that it works while that is stopped.
func (s *Server) backends() []string {
	backends := []string{}
	marks, _ := fs.Glob(os.DirFS(s.inRoot("cache", "bin")), "*/*/version.txt")
	for _, mark := range marks {
		backends = append(backends, strings.Replace(strings.TrimSuffix(mark, "/version.txt"), "/", ":", 1))
	}
	return backends
}

// LoadedModels describes the loaded models to clients.
func LoadedModels(h modelserver.Health) []client.LoadedModel {
	models := []client.LoadedModel{}
	for _, m := range h.Loaded {
		models = append(models, client.LoadedModel{
			Name: m.Name, Type: m.Type, Device: m.Device, PID: m.PID, Busy: m.Busy || m.Streaming,
			ContextSize: modelserver.UsableContext(m.Recipe, m.Options.ContextSize, m.MaxContext),
		})
	}
	return models
}
