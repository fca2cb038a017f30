package assistant

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/version"
	"gaiad/lemonade"
)

const (
	minLemonade    = "10.2.0"
	readinessLimit = 10 * time.Second
)

type readiness struct {
	Ready    bool    `json:"ready"`
	Hint     *string `json:"hint"`
	Lemonade struct {
		Reachable  bool    `json:"reachable"`
		BaseURL    string  `json:"base_url"`
		Version    *string `json:"version"`
		MinVersion string  `json:"min_version"`
		Compatible *bool   `json:"compatible"`
	} `json:"lemonade"`
	Model struct {
		ID          string `json:"id"`
		Present     bool   `json:"present"`
		Loadable    *bool  `json:"loadable"`
		ContextSize *int   `json:"ctx_size"`
	} `json:"model"`
}

// readiness only looks: it starts and loads nothing.
func (a *assistant) readiness(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithTimeout(r.Context(), readinessLimit)
	defer cancel()
	var report readiness
	report.Lemonade.MinVersion, report.Model.ID = minLemonade, modelid.GemmaID
	if err := a.inspect(ctx, &report); err != nil {
		report.Hint = new(err.Error())
		writeJSON(w, http.StatusServiceUnavailable, report)
		return nil
	}
	report.Ready = true
	writeJSON(w, http.StatusOK, report)
	return nil
}

// inspect fills in the report as far as it gets, and returns what stands in the way.
func (a *assistant) inspect(ctx context.Context, report *readiness) error {
	server, err := lemonade.Locate(a.paths)
	if errors.Is(err, lemonade.ErrStopped) {
		return fault.Errorf("GAIA's Lemonade is not running").Fix("run `gaiad lemonade start`, or `gaiad init` the first time")
	}
	if err != nil {
		return err
	}
	report.Lemonade.BaseURL = server.BaseURL
	models, err := server.Models(ctx)
	if err != nil {
		report.Lemonade.Reachable = !errors.Is(err, modelserver.ErrUnreachable)
		return errors.Join(errors.New("the model list could not be read"), err)
	}
	report.Lemonade.Reachable = true

	// Only Lemonade names its version. Another server's compatibility is unknown, which is no obstacle.
	health, _ := server.Health(ctx)
	if version.Valid(health.Version) {
		report.Lemonade.Version, report.Lemonade.Compatible = &health.Version, new(version.Compare(health.Version, minLemonade) >= 0)
	}

	config, err := settings.LoadConfig(a.paths.Config)
	if err != nil {
		return err
	}
	report.Model.ID = cmp.Or(modelserver.ChatModel(config.ChatModel(), models), modelid.GemmaID)
	_, listed := modelserver.Find(models, report.Model.ID)
	report.Model.Present = listed || (server.External && config.ChatModel() != "") // which may take names that it does not list
	switch {
	case report.Lemonade.Compatible != nil && !*report.Lemonade.Compatible:
		return fault.Errorf("Lemonade %s is older than %s", health.Version, minLemonade).Fix("upgrade it")
	case !report.Model.Present:
		return fault.Errorf("the model %s is not downloaded", report.Model.ID).Fix("run `gaiad init`")
	}
	return nil
}
