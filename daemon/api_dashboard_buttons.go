package daemon

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/fault"
)

// maxPresses bounds the work that pages can leave behind them.
const maxPresses = 16

// PageTarget names a model or a schedule. It is a body, as a browser rewrites a name such as ".." in a path.
type PageTarget struct {
	Name string `json:"name"`
}

// PageOutcome has no more than this, as the page may not read a schedule's prompt or answer.
type PageOutcome struct {
	Name      string   `json:"name"`
	Displaced []string `json:"displaced,omitempty"` // the models that were unloaded to make room
}

// PagePress is a press of a button whose work has not ended.
type PagePress struct {
	Post string `json:"post"` // the route, below /dashboard/
	Name string `json:"name,omitempty"`
}

type presses struct {
	mu   sync.Mutex
	open []PagePress
}

func (p *presses) list() []PagePress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append([]PagePress{}, p.open...)
}

func (p *presses) begin(press PagePress) (end func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.Contains(p.open, press) || len(p.open) >= maxPresses {
		return nil, fault.New(http.StatusConflict, "an earlier request has not ended").Fix("wait for it")
	}
	p.open = append(p.open, press)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.open = slices.DeleteFunc(p.open, func(other PagePress) bool { return other == press })
	}, nil
}

// carryOut does a button's work even if the page is reloaded or closed meanwhile. Every page shows it until it ends.
func (a dashboardAPI) carryOut(c *gin.Context, name string, work func(context.Context) error) error {
	_, post, _ := strings.Cut(c.FullPath(), "/dashboard/")
	end, err := a.presses.begin(PagePress{post, name})
	if err != nil {
		return err
	}
	defer end()
	err = work(a.models.Life)
	if err != nil && c.Request.Context().Err() != nil {
		a.events.Warn("dashboard.failed", name, "a request from a page that has since closed failed: %v", err)
	}
	return err
}

// action is what a button does to a model or a schedule.
type action func(ctx context.Context, name string) (displaced []string, err error)

func (a dashboardAPI) onNamed(act action) gin.HandlerFunc {
	return private(taking(decode, func(c *gin.Context, target PageTarget) (outcome PageOutcome, err error) {
		if target.Name == "" || len(target.Name) > maxModelName {
			return outcome, fault.New(http.StatusUnprocessableEntity, `"name" must have 1 to %d bytes`, maxModelName)
		}
		outcome.Name = target.Name
		err = a.carryOut(c, target.Name, func(ctx context.Context) (err error) {
			outcome.Displaced, err = act(ctx, target.Name)
			return err
		})
		return outcome, err
	}))
}

func withoutResult[T any](act func(context.Context, string) (T, error)) action {
	return func(ctx context.Context, name string) ([]string, error) {
		_, err := act(ctx, name)
		return nil, err
	}
}

func (a dashboardAPI) runSchedule(ctx context.Context, name string) ([]string, error) {
	err := a.scheduler.Start(ctx, name)
	return nil, err
}

func (a dashboardAPI) loadModel(keep bool) action {
	return func(ctx context.Context, name string) ([]string, error) {
		model, err := a.models.Load(ctx, client.LoadRequest{Model: name, Keep: keep}, client.Interactive, fromDashboard)
		return model.Displaced, err
	}
}

func (a dashboardAPI) unloadModel(ctx context.Context, name string) (client.ModelsReleased, error) {
	return a.models.Unload(ctx, name, fromDashboard)
}

func (a dashboardAPI) dashboardUnload(c *gin.Context) (client.LemonadeUnload, error) {
	var result client.ModelsReleased
	err := a.carryOut(c, "", func(ctx context.Context) (err error) {
		result, err = a.unloadModel(ctx, "")
		return err
	})
	return client.LemonadeUnload{Unloaded: result.Unloaded}, err
}

func (a dashboardAPI) dashboardStop(c *gin.Context) (client.StoppedAgent, error) {
	id := param(c, "id")
	err := a.agents.Stop(id, fromDashboard)
	return client.StoppedAgent{ID: id, State: "stopped"}, err
}

// dashboardRestart keeps the agent's mode. Its answer leaves out the token that an ensure gives.
func (a dashboardAPI) dashboardRestart(c *gin.Context) (client.Agent, error) {
	id := param(c, "id")
	if err := a.agents.CheckRestart(id); err != nil {
		return client.Agent{}, fault.New(fault.Status(err), "%s was left running: %w", id, err)
	}
	request := client.EnsureRequest{Mode: a.agents.Wanted()[id]}
	if err := a.agents.Stop(id, "someone restarted it on the dashboard"); err != nil {
		return client.Agent{}, err
	}
	running, err := a.agents.Ensure(c.Request.Context(), id, request)
	if err != nil {
		parts, mask := fault.Explain(err), a.overview.WithoutSecrets // it may quote the log
		return client.Agent{}, fault.New(fault.Status(err), "%s", mask(parts.Cause)).
			Fix("%s", parts.Remedy).WithLog(parts.LogPath, mask(parts.LogTail))
	}
	return running.Agent, nil
}
