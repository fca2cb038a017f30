package daemon

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
	"gaiad/lemonade"
)

const (
	modelsCaller   = "gaiad models"
	modelCallLimit = 15 * time.Minute // Lemonade gives a load ten
	maxModelName   = 512
	maxContextSize = 1 << 24
)

func (d *daemon) modelRoutes() []route {
	return []route{
		{http.MethodGet, "/models", hostOnly, daemonToken, reply(d.listModels)},
		{http.MethodPost, "/models/load", hostOnly, daemonToken, reply(d.loadModel)},
		{http.MethodPost, "/models/unload", hostOnly, daemonToken, reply(d.unloadModel)},
	}
}

// modelCall is the body of Lemonade's load and unload, and an entry of its list of loaded models.
type modelCall struct {
	Model       string `json:"model_name"`
	ContextSize int    `json:"ctx_size,omitempty"`
}

func (d *daemon) listModels(c *gin.Context) (list client.Models, err error) {
	all, err := strconv.ParseBool(c.DefaultQuery("all", "false"))
	if err != nil {
		return list, fault.New(http.StatusUnprocessableEntity, "all must be true or false")
	}
	ctx, done := d.untilStop(c)
	defer done()
	defer d.leases.Hold(modelsCaller)()
	server, err := d.wakeServer(ctx)
	if err != nil {
		return list, err
	}
	list.Models, err = d.catalogue(ctx, server)
	list.Models = slices.DeleteFunc(list.Models, func(m client.Model) bool { return !all && !m.Downloaded })
	return list, err
}

// catalogue lists every model that the server knows.
func (d *daemon) catalogue(ctx context.Context, server modelserver.Endpoint) ([]client.Model, error) {
	ctx, cancel := context.WithTimeout(ctx, modelCallLimit) // both calls wait for any swap
	defer cancel()
	var list struct {
		Data []struct {
			modelserver.Model
			Downloaded *bool `json:"downloaded"` // only Lemonade says
		} `json:"data"`
	}
	if err := server.Call(ctx, http.MethodGet, "/models?show_all=true", nil, &list); err != nil {
		return nil, serverFault("list the models", err)
	}
	var health struct {
		Loaded []modelCall `json:"all_models_loaded"`
	}
	if err := server.Call(ctx, http.MethodGet, "/health", nil, &health); err != nil && !server.External {
		return nil, serverFault("tell which models are loaded", err)
	}
	models := []client.Model{}
	for _, m := range list.Data {
		models = append(models, client.Model{
			ID: m.ID, Labels: append([]string{}, m.Labels...), Recipe: m.Recipe, SizeBytes: int64(m.SizeGB*1e9 + 0.5),
			Downloaded: m.Downloaded == nil || *m.Downloaded, Kept: !server.External && d.isKept(m.ID),
			Loaded: slices.ContainsFunc(health.Loaded, func(loaded modelCall) bool { return m.Is(loaded.Model) }),
		})
	}
	return models, nil
}

// serverFault keeps the statuses with which the server blames the request.
func serverFault(doing string, err error) error {
	status := http.StatusBadGateway
	if refusal, ok := errors.AsType[*modelserver.Error](err); ok &&
		slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusConflict}, refusal.Status) {
		status = refusal.Status
	}
	return fault.New(status, "cannot %s: %w", doing, err)
}

func (d *daemon) loadModel(c *gin.Context) (none client.Model, err error) {
	request, err := decode[client.LoadRequest](c)
	switch {
	case err != nil:
		return none, err
	case request.Model == "" || len(request.Model) > maxModelName:
		return none, fault.New(http.StatusUnprocessableEntity, `"model" must be a model's name, of 1 to %d bytes`, maxModelName)
	case request.ContextSize < 0 || request.ContextSize > maxContextSize:
		return none, fault.New(http.StatusUnprocessableEntity, `"ctx_size" must be from 1 to %d`, maxContextSize)
	}
	ctx, done := d.untilStop(c)
	defer done()
	return d.load(ctx, request, client.Interactive, "a client asked for that")
}

func (d *daemon) load(ctx context.Context, request client.LoadRequest, priority client.Priority, reason string) (client.Model, error) {
	defer d.leases.Hold(modelsCaller)()
	if _, model, err := d.findLoadable(ctx, request.Model); err != nil { // before what may be a long wait
		return model, err
	}
	release, err := d.holdSlotForModels(ctx, request.Model, priority)
	if err != nil {
		return client.Model{}, err
	}
	defer release()
	server, model, err := d.findLoadable(ctx, request.Model)
	if err != nil {
		return model, err
	}
	if !model.Loaded || request.ContextSize != 0 { // loading it again could change its size, and so restart it
		call := modelCall{request.Model, cmp.Or(request.ContextSize, d.usualContext(server, model))}
		if err := d.seeThrough(server, "/load", call); err != nil {
			return model, serverFault("load "+model.ID, err)
		}
		model.Loaded = true
		d.events.Info("model.loaded", model.ID, "loaded %s: %s", model.ID, reason)
	}
	if request.Keep && !server.External {
		model.Kept, err = true, d.keepModel(model.ID)
	}
	return model, err
}

// findLoadable refuses a model that is not downloaded, which Lemonade would fetch while we held the slot.
func (d *daemon) findLoadable(ctx context.Context, name string) (server modelserver.Endpoint, model client.Model, err error) {
	if server, err = d.wakeServer(ctx); err != nil {
		return server, model, err
	}
	models, err := d.catalogue(ctx, server)
	i := slices.IndexFunc(models, func(m client.Model) bool { return modelserver.Model{ID: m.ID}.Is(name) })
	switch {
	case err != nil:
	case i < 0:
		err = fault.New(http.StatusNotFound, "there is no model %q", plain.Cut(name, 200)).Fix("see `gaiad models list --all`")
	case models[i].Recipe == "cloud":
		err = fault.New(http.StatusConflict, "%s runs at a cloud provider, and needs no loading", name)
	case server.External && models[i].Recipe == "":
		err = fault.New(http.StatusConflict, "the server at %s is no Lemonade, and loads its models by itself", server.BaseURL)
	case !models[i].Downloaded:
		err = fault.New(http.StatusConflict, "%s is not downloaded", name).Fix("run `gaiad models pull %s`", name)
	default:
		model = models[i]
	}
	return server, model, err
}

// usualContext is the size at which GAIA's agents can use a chat model without loading it again, or 0 for the server's own.
func (d *daemon) usualContext(server modelserver.Endpoint, model client.Model) int {
	if _, err := modelserver.PickModel([]modelserver.Model{{ID: model.ID, Labels: model.Labels}}); err != nil || server.External {
		return 0
	}
	config, _ := settings.LoadConfig(d.paths.Config) // the server would not have started with a fault in either
	size, _ := lemonade.ContextSize(config)
	return size
}

func (d *daemon) holdSlotForModels(ctx context.Context, model string, priority client.Priority) (release func(), err error) {
	return d.broker.Hold(ctx, broker.Request{Model: model, Priority: priority, Holder: hostCaller, Name: modelsCaller}, nil)
}

// seeThrough makes a call that Lemonade would finish even if we left, so the slot is kept until it has.
func (d *daemon) seeThrough(server modelserver.Endpoint, path string, call modelCall) error {
	ctx, cancel := context.WithTimeout(d.life, modelCallLimit)
	defer cancel()
	return server.Call(ctx, http.MethodPost, path, call, nil)
}

func (d *daemon) unloadModel(c *gin.Context) (result client.ModelsReleased, err error) {
	request, err := decode[client.UnloadRequest](c)
	if err == nil && len(request.Model) > maxModelName {
		err = fault.New(http.StatusUnprocessableEntity, `"model" must be at most %d bytes`, maxModelName)
	}
	if err == nil {
		result.Released, err = d.releaseKept(request.Model)
	}
	if err != nil {
		return result, err
	}
	ctx, done := d.untilStop(c)
	defer done()
	result.Unloaded, err = d.unload(ctx, request.Model)
	return result, err
}

// unload frees one model, or all if name is empty. It starts no server to do so.
func (d *daemon) unload(ctx context.Context, name string) ([]string, error) {
	const reason = "a client asked for that"
	if target, _ := modelserver.Choose(d.paths); target.External() {
		return d.lemonade.Unload(ctx, reason) // which refuses, and says why
	}
	release, err := d.holdSlotForModels(ctx, cmp.Or(name, "every model"), client.Interactive)
	if err != nil {
		return nil, err
	}
	defer release()
	server, stopped := modelserver.Own(d.paths)
	if name == "" {
		return d.lemonade.Unload(d.life, reason)
	}
	if running := stopped == nil; !running {
		return []string{}, nil
	}
	if err := d.seeThrough(server, "/unload", modelCall{Model: name}); err != nil {
		if err = serverFault("unload "+name, err); fault.Status(err) == http.StatusNotFound {
			return []string{}, nil
		}
		return nil, err
	}
	d.events.Info("models.unloaded", name, "unloaded %s: %s", name, reason)
	return []string{name}, nil
}
