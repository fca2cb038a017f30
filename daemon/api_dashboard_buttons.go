package daemon

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/fault"
)

// PageTarget names a model or a schedule. It is a body, as a browser rewrites a name such as ".." in a path.
type PageTarget struct {
	Name string `json:"name"`
}

// onNamed is the handler for a button that acts on a model or a schedule. It answers with only the name,
// as the page may not read a schedule's prompt or answer.
func onNamed(act func(context.Context, string) error) gin.HandlerFunc {
	return private(func(c *gin.Context) (PageTarget, error) {
		target, err := decode[PageTarget](c)
		if err != nil {
			return target, err
		}
		if target.Name == "" || len(target.Name) > maxModelName {
			return target, fault.New(http.StatusUnprocessableEntity, `"name" must have 1 to %d bytes`, maxModelName)
		}
		err = act(c.Request.Context(), target.Name)
		return target, err
	})
}

func withoutResult[T any](act func(context.Context, string) (T, error)) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		_, err := act(ctx, name)
		return err
	}
}

func (a dashboardAPI) loadModel(keep bool) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		_, err := a.models.Load(ctx, client.LoadRequest{Model: name, Keep: keep}, client.Interactive, fromDashboard)
		return err
	}
}

func (a dashboardAPI) unloadModel(ctx context.Context, name string) error {
	_, err := a.models.Unload(ctx, name, fromDashboard)
	return err
}

func (a dashboardAPI) dashboardUnload(c *gin.Context) (client.LemonadeUnload, error) {
	result, err := a.models.Unload(c.Request.Context(), "", fromDashboard)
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
