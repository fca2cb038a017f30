package daemon

import (
	"cmp"
	"net/http"
	"path/filepath"
	"strconv"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/internal/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
)

const (
	maxModelName   = 512
	maxContextSize = 1 << 24
	maxIdleMinutes = 365 * 24 * 60
)

type modelAPI struct{ models *models.Manager }

func (a modelAPI) routes() []route {
	return []route{
		{http.MethodGet, "/models", hostOnly, daemonToken, reply(a.list)},
		{http.MethodPost, "/models/load", hostOnly, daemonToken, reply(a.load)},
		{http.MethodPost, "/models/unload", hostOnly, daemonToken, reply(a.unload)},
		{http.MethodGet, "/models/show", hostOnly, daemonToken, reply(a.show)},
		{http.MethodPost, "/models/prepare", hostOnly, daemonToken, reply(a.prepare)},
		{http.MethodPost, "/models/import", hostOnly, daemonToken, reply(a.importFile)},
		{http.MethodPost, "/models/remove", hostOnly, daemonToken, reply(a.remove)},
		{http.MethodPost, "/models/alias", hostOnly, daemonToken, reply(a.alias)},
		{http.MethodPost, "/models/set", hostOnly, daemonToken, reply(a.set)},
		{http.MethodPost, "/models/default", hostOnly, daemonToken, reply(a.setDefault)},
		{http.MethodPost, "/models/downloads", hostOnly, daemonToken, reply(a.reportDownload)},
	}
}

func (a modelAPI) list(c *gin.Context) (list client.Models, err error) {
	all, err := strconv.ParseBool(c.DefaultQuery("all", "false"))
	if err != nil {
		return list, fault.New(http.StatusUnprocessableEntity, "all must be true or false")
	}
	list.Models, err = a.models.List(c.Request.Context(), all)
	return list, err
}

func (a modelAPI) load(c *gin.Context) (none client.Model, err error) {
	request, err := decode[client.LoadRequest](c)
	if err == nil {
		request.Model, err = a.resolve(request.Model)
	}
	switch {
	case err != nil:
		return none, err
	case request.ContextSize < 0 || request.ContextSize > maxContextSize:
		return none, fault.New(http.StatusUnprocessableEntity, `"ctx_size" must be from 1 to %d`, maxContextSize)
	}
	return a.models.Load(c.Request.Context(), request, client.Interactive, clientAsked)
}

func (a modelAPI) unload(c *gin.Context) (none client.ModelsReleased, err error) {
	request, err := decode[client.UnloadRequest](c)
	if err == nil && request.Model != "" {
		request.Model, err = a.resolve(request.Model)
	}
	if err != nil {
		return none, err
	}
	return a.models.Unload(c.Request.Context(), request.Model, clientAsked)
}

func checkModelName(field, name string) error {
	if name == "" || len(name) > maxModelName {
		return fault.New(http.StatusUnprocessableEntity, "%q must be a model's name, of 1 to %d bytes", field, maxModelName)
	}
	return nil
}

func (a modelAPI) resolve(name string) (string, error) {
	if err := checkModelName("model", name); err != nil {
		return "", err
	}
	return modelserver.Resolve(a.models.Paths, name)
}

func (a modelAPI) show(c *gin.Context) (none client.ModelDetails, err error) {
	if err := checkModelName("model", c.Query("model")); err != nil {
		return none, err
	}
	return a.models.Show(c.Request.Context(), c.Query("model"))
}

func (a modelAPI) prepare(c *gin.Context) (ready client.ModelRequest, err error) {
	request, err := decode[client.PrepareRequest](c)
	if err := cmp.Or(err, checkModelName("model", request.Model)); err != nil {
		return ready, err
	}
	ready.Model, err = a.models.Prepare(c.Request.Context(), request.Model, plain.Cut(plain.Line(cmp.Or(request.For, "a client")), 64))
	return ready, err
}

func (a modelAPI) importFile(c *gin.Context) (none client.ModelDetails, err error) {
	request, err := decode[client.ModelImport](c)
	switch {
	case err != nil:
		return none, err
	case !filepath.IsAbs(request.Path):
		return none, fault.New(http.StatusUnprocessableEntity, `"path" must be an absolute path`)
	}
	return a.models.Import(c.Request.Context(), request)
}

func (a modelAPI) remove(c *gin.Context) (none client.Model, err error) {
	request, err := decode[client.ModelRequest](c)
	if err := cmp.Or(err, checkModelName("model", request.Model)); err != nil {
		return none, err
	}
	return a.models.Remove(c.Request.Context(), request.Model, clientAsked)
}

func (a modelAPI) alias(c *gin.Context) (none client.ModelAlias, err error) {
	request, err := decode[client.ModelAlias](c)
	if err := cmp.Or(err, checkModelName("alias", request.Alias), checkModelName("model", cmp.Or(request.Model, request.Alias))); err != nil {
		return none, err
	}
	return a.models.SetAlias(c.Request.Context(), request)
}

func (a modelAPI) set(c *gin.Context) (none client.ModelDetails, err error) {
	request, err := decode[client.ModelChoices](c)
	err = cmp.Or(err, checkModelName("model", request.Model),
		checkChoice("ctx_size", request.ContextSize, 1, maxContextSize), checkChoice("idle_minutes", request.IdleMinutes, 0, maxIdleMinutes))
	if err != nil {
		return none, err
	}
	return a.models.Set(c.Request.Context(), request, clientAsked)
}

func checkChoice(field string, value *int, least, most int) error {
	if value != nil && *value != models.Usual && (*value < least || *value > most) {
		return fault.New(http.StatusUnprocessableEntity, "%q must be from %d to %d, or %d for the default", field, least, most, models.Usual)
	}
	return nil
}

func (a modelAPI) setDefault(c *gin.Context) (none client.ModelDetails, err error) {
	request, err := decode[client.ModelRequest](c)
	if err := cmp.Or(err, checkModelName("model", request.Model)); err != nil {
		return none, err
	}
	return a.models.SetDefault(c.Request.Context(), request.Model)
}

func (a modelAPI) reportDownload(c *gin.Context) (none client.ModelDownload, err error) {
	report, err := decode[client.DownloadReport](c)
	if err := cmp.Or(err, checkModelName("model", report.Model)); err != nil {
		return none, err
	}
	report.For = plain.Name(report.For)
	if min(report.DoneBytes, report.TotalBytes) < 0 {
		return none, fault.New(http.StatusUnprocessableEntity, `"done_bytes" and "total_bytes" must not be negative`)
	}
	return report.ModelDownload, a.models.ReportDownload(report)
}
