package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/internal/overview"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
	"gaiad/leases"
	"gaiad/lemonade"
)

type lemonadeAPI struct {
	paths    home.Paths
	lemonade *lemonade.Server
	leases   *leases.Registry
	models   *models.Manager
	overview *overview.Reporter
}

func (a lemonadeAPI) routes() []route {
	return []route{
		{http.MethodPost, "/lemonade/ensure", both, daemonToken, reply(a.ensureLemonade)},
		{http.MethodPost, "/lemonade/start", both, daemonToken, reply(taking(decode, a.readyServer))},
		{http.MethodGet, "/lemonade/status", both, daemonToken, reply(a.lemonadeStatus)},
		{http.MethodGet, "/lemonade/target", both, daemonToken, reply(a.lemonadeTarget)},
		{http.MethodPost, "/lemonade/reconfigure", both, daemonToken, reply(withContext(a.reconfigure))},
		{http.MethodPost, "/lemonade/launch", hostOnly, daemonToken, reply(withBody(a.launchLemonade))},
		{http.MethodPost, "/lemonade/stop", hostOnly, daemonToken, reply(a.stopLemonadeNow)},
		{http.MethodPost, "/lemonade/unload", hostOnly, daemonToken, reply(a.unloadModels)},
	}
}

func (a lemonadeAPI) ensureLemonade(c *gin.Context) (client.Lemonade, error) {
	return a.models.EnsureOwn(c.Request.Context(), client.LaunchRequest{}, clientAsked)
}

func (a lemonadeAPI) launchLemonade(ctx context.Context, request client.LaunchRequest) (client.Lemonade, error) {
	return a.models.EnsureOwn(ctx, request, clientAsked)
}

type readyRequest struct {
	ContextSize *int `json:"ctx_size"`
}

// readyServer gives every refusal as a 503 without Retry-After, which is what GAIA's clients expect here.
func (a lemonadeAPI) readyServer(c *gin.Context, request readyRequest) (client.ServerReady, error) {
	if request.ContextSize != nil && *request.ContextSize <= 0 {
		return client.ServerReady{}, fault.New(http.StatusUnprocessableEntity, "ctx_size must be above 0")
	}
	ctx := c.Request.Context()
	began := time.Now()
	a.leases.Needed()
	ready, err := a.lemonade.Ready(ctx)
	if err != nil {
		return ready, fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	ready.WaitedSeconds = time.Since(began).Seconds()
	if request.ContextSize != nil {
		ready.ContextSize = *request.ContextSize
	}
	return ready, nil
}

func (a lemonadeAPI) lemonadeStatus(c *gin.Context) (client.LemonadeStatus, error) {
	return a.overview.LemonadeStatus(c.Request.Context()), nil
}

func (a lemonadeAPI) stopLemonadeNow(c *gin.Context) (client.LemonadeStop, error) {
	stopped, err := a.lemonade.Stop(c.Request.Context(), clientAsked)
	return client.LemonadeStop{Stopped: stopped}, err
}

func (a lemonadeAPI) unloadModels(c *gin.Context) (client.LemonadeUnload, error) {
	unloaded, err := a.models.UnloadAtOnce(c.Request.Context(), clientAsked)
	return client.LemonadeUnload{Unloaded: unloaded}, err
}

// lemonadeChoice must be exact: on any difference from its own reading, GAIA's CLI replaces the daemon.
func (a lemonadeAPI) lemonadeChoice() (client.LemonadeChoice, error) {
	target, err := lemonade.Choose(a.paths)
	if err != nil {
		return client.LemonadeChoice{}, fault.New(http.StatusConflict, "%w", err)
	}
	choice := client.LemonadeChoice{
		Mode: string(settings.ModeGAIA), Source: target.Source, BaseURL: plain.OrNull(target.BaseURL),
		SavedMode: plain.OrNull(string(target.Config.LemonadeMode)), SavedBaseURL: plain.OrNull(target.Config.LemonadeBaseURL),
		APIKeyStored: target.Config.LemonadeAPIKeyStored, EnvURLIgnored: plain.OrNull(target.Config.LemonadeEnvURLIgnored),
	}
	if target.External() {
		choice.Mode = string(settings.ModeExternal)
	}
	return choice, nil
}

func (a lemonadeAPI) lemonadeTarget(*gin.Context) (client.LemonadeTarget, error) {
	choice, err := a.lemonadeChoice()
	if err != nil || choice.Source != client.SourceConfig || !choice.APIKeyStored {
		return client.LemonadeTarget{LemonadeChoice: choice}, err
	}
	server, err := lemonade.Locate(a.paths)
	if err != nil {
		return client.LemonadeTarget{}, fault.New(http.StatusConflict, "%w", err)
	}
	return client.LemonadeTarget{LemonadeChoice: choice, APIKey: plain.OrNull(server.Key)}, nil
}

func (a lemonadeAPI) reconfigure(ctx context.Context) (client.Reconfigured, error) {
	a.models.ForgetServer()
	choice, err := a.lemonadeChoice()
	result := client.Reconfigured{LemonadeChoice: choice, Action: "none"}
	if err != nil {
		return result, err
	}
	if choice.Source == client.SourceGAIA {
		if a.lemonade.EnsureSoon("the settings now choose it") == nil {
			result.Action = "starting_gaia_lemonade"
		}
		return result, nil
	}
	stopped, err := a.lemonade.Stop(ctx, "an external server is now in use")
	if stopped {
		result.Action = "stopped_gaia_lemonade"
	}
	return result, err
}
