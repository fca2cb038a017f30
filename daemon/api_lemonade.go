package daemon

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/epoch"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/leases"
	"gaiad/lemonade"
)

// openLemonade builds d.lemonade and d.leases. It does no slow work: the record is not yet published.
func (d *daemon) openLemonade() {
	d.lemonade = lemonade.New(d.paths, d.events, lemonade.Hooks{
		Ready: func(ctx context.Context) {
			d.leases.Needed()
			d.handBackKeys(ctx)
		},
		Wanted: d.hasClients, Idle: d.lemonadeIdle,
	})
	d.leases = leases.New(leases.Host{
		Activity: func(ctx context.Context) leases.Activity { return leases.Activity(d.lemonade.Activity(ctx)) },
		Unload:   d.lemonade.Unload, StopIf: d.lemonade.StopIf,
		IdleTimeout: d.idleTimeout, Busy: d.busy, IsAgentProcess: d.isAgentProcess,
	}, d.events)
}

// startLemonade begins their background work, once the record is published.
func (d *daemon) startLemonade() {
	d.background(d.leases.Run)
	if target, _ := modelserver.Choose(d.paths); target.Source == modelserver.SourceConfig {
		_ = modelserver.RecordChoice(d.paths) // without it, doctor only knows less
	}
	if err := d.lemonade.EnsureSoon("gaiad has started"); err != nil {
		d.events.Info("lemonade.skipped", "", "not starting Lemonade: %v", err)
	}
}

// closeLemonade ends that work, and stops the server unless the next daemon is to take it over.
func (d *daemon) closeLemonade(keepRunning bool) {
	if err := d.lemonade.Close(keepRunning); err != nil {
		d.events.Warn("lemonade.failed", "", "%v", err)
	}
}

// stopLemonade stops the home's embedded server when no daemon is running.
func stopLemonade(ctx context.Context, paths home.Paths) (stopped bool, err error) {
	return lemonade.Standalone(paths).StopLeftover(ctx)
}

// lemonadeIdle ignores apps, which stay open for days. A command may be in a download, which Lemonade does not report.
func (d *daemon) lemonadeIdle() bool {
	isCommand := func(lease client.Registrant) bool {
		return lease.Kind == client.KindCLI && !lease.Agent && lease.PIDs[0] != d.record.PID
	}
	return !d.busy() && !slices.ContainsFunc(d.leases.List().Clients, isCommand)
}

func (d *daemon) idleTimeout() (time.Duration, error) {
	config, err := settings.LoadConfig(d.paths.Config)
	return epoch.Duration(60 * float64(config.IdleTimeoutMinutes)), err
}

func (d *daemon) lemonadeRoutes() []route {
	return append([]route{
		{http.MethodPost, "/lemonade/ensure", both, daemonToken, reply(d.ensureLemonade)},
		{http.MethodPost, "/lemonade/start", both, daemonToken, reply(d.readyServer)},
		{http.MethodGet, "/lemonade/status", both, daemonToken, reply(d.lemonadeStatus)},
		{http.MethodGet, "/lemonade/target", both, daemonToken, reply(d.lemonadeTarget)},
		{http.MethodPost, "/lemonade/reconfigure", both, daemonToken, reply(d.reconfigureLemonade)},
		{http.MethodPost, "/lemonade/launch", hostOnly, daemonToken, reply(d.launchLemonade)},
		{http.MethodPost, "/lemonade/stop", hostOnly, daemonToken, reply(d.haltLemonade)},
		{http.MethodPost, "/lemonade/unload", hostOnly, daemonToken, reply(d.unloadModels)},
	}, d.clientRoutes()...)
}

// untilStop is the request's context, which also ends when the daemon begins to stop.
func (d *daemon) untilStop(c *gin.Context) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(c.Request.Context())
	forget := context.AfterFunc(d.life, func() { cancel(fault.Stopping()) })
	return ctx, func() {
		forget()
		cancel(nil)
	}
}

func (d *daemon) ensureLemonade(c *gin.Context) (client.Lemonade, error) {
	ctx, done := d.untilStop(c)
	defer done()
	d.leases.Needed()
	return d.lemonade.Ensure(ctx, "a client asked for that")
}

func (d *daemon) launchLemonade(c *gin.Context) (client.Lemonade, error) {
	request, err := decode[client.LaunchRequest](c)
	if err != nil {
		return client.Lemonade{}, err
	}
	ctx, done := d.untilStop(c)
	defer done()
	d.leases.Needed()
	return d.lemonade.Launch(ctx, request, "a client asked for that")
}

// readyServer gives every refusal as a 503 without Retry-After, which is what GAIA's clients expect here.
func (d *daemon) readyServer(c *gin.Context) (client.ServerReady, error) {
	request, err := decode[struct {
		ContextSize *int `json:"ctx_size"`
	}](c)
	if err == nil && request.ContextSize != nil && *request.ContextSize <= 0 {
		err = fault.New(http.StatusUnprocessableEntity, "ctx_size must be above 0")
	}
	if err != nil {
		return client.ServerReady{}, err
	}
	ctx, done := d.untilStop(c)
	defer done()
	began := time.Now()
	d.leases.Needed()
	ready, err := d.lemonade.Ready(ctx)
	if err != nil {
		return ready, fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	if ready.WaitedSeconds = time.Since(began).Seconds(); request.ContextSize != nil {
		ready.ContextSize = *request.ContextSize
	}
	return ready, nil
}

func (d *daemon) lemonadeStatus(c *gin.Context) (client.LemonadeStatus, error) {
	status := d.lemonade.Status(c.Request.Context())
	if status.Use = new(d.leases.Use()); status.Embedded.PID == 0 || status.ExternalURL != "" {
		status.Use.UnloadInSeconds, status.Use.StopInSeconds = nil, nil // the rules' last reading may be older
	}
	return status, nil
}

func (d *daemon) haltLemonade(c *gin.Context) (client.LemonadeStop, error) {
	ctx, done := d.untilStop(c)
	defer done()
	stopped, err := d.lemonade.Stop(ctx, "a client asked for that")
	return client.LemonadeStop{Stopped: stopped}, err
}

func (d *daemon) unloadModels(c *gin.Context) (client.LemonadeUnload, error) {
	ctx, done := d.untilStop(c)
	defer done()
	unloaded, err := d.lemonade.Unload(ctx, "a client asked for that")
	return client.LemonadeUnload{Unloaded: unloaded}, err
}

// lemonadeChoice must be exact: on any difference from its own reading, GAIA's CLI replaces the daemon.
func (d *daemon) lemonadeChoice() (client.LemonadeChoice, error) {
	target, err := modelserver.Choose(d.paths)
	if err != nil {
		return client.LemonadeChoice{}, fault.New(http.StatusConflict, "%w", err)
	}
	choice := client.LemonadeChoice{
		Mode: "gaia", Source: target.Source, BaseURL: nullIfEmpty(target.BaseURL),
		SavedMode: nullIfEmpty(target.Config.LemonadeMode), SavedBaseURL: nullIfEmpty(target.Config.LemonadeBaseURL),
		APIKeyStored: target.Config.LemonadeAPIKeyStored, EnvURLIgnored: nullIfEmpty(target.Config.LemonadeEnvURLIgnored),
	}
	if target.External() {
		choice.Mode = "external"
	}
	return choice, nil
}

func nullIfEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (d *daemon) lemonadeTarget(*gin.Context) (client.LemonadeTarget, error) {
	choice, err := d.lemonadeChoice()
	if err != nil || choice.Source != modelserver.SourceConfig || !choice.APIKeyStored {
		return client.LemonadeTarget{LemonadeChoice: choice}, err
	}
	server, err := modelserver.Locate(d.paths)
	if err != nil {
		return client.LemonadeTarget{}, fault.New(http.StatusConflict, "%w", err)
	}
	return client.LemonadeTarget{LemonadeChoice: choice, APIKey: nullIfEmpty(server.Key)}, nil
}

func (d *daemon) reconfigureLemonade(c *gin.Context) (client.Reconfigured, error) {
	choice, err := d.lemonadeChoice()
	result := client.Reconfigured{LemonadeChoice: choice, Action: "none"}
	if err != nil {
		return result, err
	}
	if choice.Source == modelserver.SourceGAIA {
		if d.lemonade.EnsureSoon("the settings now choose it") == nil {
			result.Action = "starting_gaia_lemonade"
		}
		return result, nil
	}
	ctx, done := d.untilStop(c)
	defer done()
	stopped, err := d.lemonade.Stop(ctx, "an external server is now in use")
	if stopped {
		result.Action = "stopped_gaia_lemonade"
	}
	return result, err
}
