package daemon

import (
	"cmp"
	"context"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
)

const (
	maxModelName   = 512
	maxFallbacks   = 7
	maxContextSize = 1 << 24
	maxIdleMinutes = 365 * 24 * 60
)

type modelAPI struct{ models *models.Manager }

func (a modelAPI) routes() []route {
	return []route{
		{http.MethodGet, "/models", hostOnly, daemonToken, reply(a.list)},
		{http.MethodPost, "/models/load", hostOnly, daemonToken, reply(withBody(a.load))},
		{http.MethodPost, "/models/unload", hostOnly, daemonToken, reply(withBody(a.unload))},
		{http.MethodGet, "/models/show", hostOnly, daemonToken, reply(a.show)},
		{http.MethodPost, "/models/prepare", hostOnly, daemonToken, reply(withBody(a.prepare))},
		{http.MethodPost, "/models/pull", hostOnly, daemonToken, withProgress(checkPull, a.models.Pull)},
		{http.MethodPost, "/models/test", hostOnly, daemonToken, withProgress(checkTest, a.models.Test)},
		{http.MethodPost, "/lemonade/backends", hostOnly, daemonToken, withProgress(checkBackend, a.models.InstallBackend)},
		{http.MethodPost, "/models/import", hostOnly, daemonToken, reply(withBody(a.models.Import, checkImport))},
		{http.MethodPost, "/models/link", hostOnly, daemonToken, reply(withBody(a.models.Link, checkLink))},
		{http.MethodGet, "/models/search", hostOnly, daemonToken, reply(a.search)},
		{http.MethodPost, "/models/remove", hostOnly, daemonToken, reply(withBody(a.remove))},
		{http.MethodPost, "/models/alias", hostOnly, daemonToken, reply(withBody(a.models.SetAlias, checkAlias))},
		{http.MethodPost, "/models/set", hostOnly, daemonToken, reply(withBody(a.set))},
		{http.MethodPost, "/models/default", hostOnly, daemonToken, reply(withBody(a.models.SetDefault, checkDefault))},
		{http.MethodPost, "/models/downloads", hostOnly, daemonToken, reply(withBody(a.reportDownload))},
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

func (a modelAPI) load(ctx context.Context, request client.LoadRequest) (none client.Model, err error) {
	if err := checkModelName("model", request.Model); err != nil {
		return none, err
	}
	if request.ContextSize < 0 || request.ContextSize > maxContextSize {
		return none, fault.New(http.StatusUnprocessableEntity, `"ctx_size" must be from 1 to %d`, maxContextSize)
	}
	return a.models.Load(ctx, request, client.Interactive, clientAsked)
}

func (a modelAPI) unload(ctx context.Context, request client.UnloadRequest) (none client.ModelsReleased, err error) {
	if err := checkModelName("model", request.Model); err != nil && request.Model != "" {
		return none, err
	}
	return a.models.Unload(ctx, request.Model, clientAsked)
}

func checkModelName(field, name string) error {
	if name == "" || len(name) > maxModelName {
		return fault.New(http.StatusUnprocessableEntity, "%q must be a model's name, of 1 to %d bytes", field, maxModelName)
	}
	return nil
}

func (a modelAPI) show(c *gin.Context) (none client.ModelDetails, err error) {
	if err := checkModelName("model", c.Query("model")); err != nil {
		return none, err
	}
	return a.models.Show(c.Request.Context(), c.Query("model"))
}

func (a modelAPI) prepare(ctx context.Context, request client.PrepareRequest) (ready client.ModelRequest, err error) {
	if err := checkModelName("model", request.Model); err != nil {
		return ready, err
	}
	wanted := models.Wanted{Name: request.Model, For: cmp.Or(plain.Name(request.For), "a client"), Allowed: models.Everything}
	model, err := a.models.Prepare(ctx, wanted)
	return client.ModelRequest{Model: model.ID}, err
}

func (a modelAPI) remove(ctx context.Context, request client.ModelRequest) (none client.Model, err error) {
	if err := checkModelName("model", request.Model); err != nil {
		return none, err
	}
	return a.models.Remove(ctx, request.Model, clientAsked)
}

func (a modelAPI) set(ctx context.Context, request client.ModelChoices) (none client.ModelDetails, err error) {
	err = cmp.Or(checkModelName("model", request.Model),
		checkChoice("ctx_size", request.ContextSize, 1, maxContextSize), checkChoice("idle_minutes", request.IdleMinutes, 0, maxIdleMinutes))
	if err != nil {
		return none, err
	}
	return a.models.Set(ctx, request, clientAsked)
}

func checkChoice(field string, value *int, least, most int) error {
	if value != nil && *value != models.Usual && (*value < least || *value > most) {
		return fault.New(http.StatusUnprocessableEntity, "%q must be from %d to %d, or %d for the default", field, least, most, models.Usual)
	}
	return nil
}

func checkPull(request *client.PullRequest) error {
	request.For = plain.Name(request.For)
	return cmp.Or(checkModelName("model", request.Model), checkServer(request.Server))
}

func checkTest(test *client.ModelTest) error {
	jobs := []client.Job{client.JobChat, client.JobVision, client.JobEmbedding, client.JobSpeech, client.JobVoice, client.JobImage}
	if !slices.Contains(jobs, test.Job) {
		return fault.New(http.StatusUnprocessableEntity, `"job" must be one of %s`, jobs)
	}
	return cmp.Or(checkModelName("model", test.Model), checkServer(test.Server))
}

func checkServer(server *client.NamedServer) (err error) {
	if server == nil {
		return nil
	}
	server.BaseURL, err = settings.NormalizeURL(server.BaseURL)
	if err != nil {
		return fault.New(http.StatusUnprocessableEntity, `"base_url" %w`, err)
	}
	return nil
}

func checkBackend(request *client.BackendRequest) error {
	if recipe, backend, _ := strings.Cut(request.Backend, ":"); recipe == "" || backend == "" {
		return fault.New(http.StatusUnprocessableEntity, `"backend" must be RECIPE:BACKEND, such as llamacpp:vulkan`)
	}
	return nil
}

func (a modelAPI) reportDownload(_ context.Context, report client.DownloadReport) (none client.ModelDownload, err error) {
	if err := checkModelName("model", report.Model); err != nil {
		return none, err
	}
	report.For = plain.Name(report.For)
	if min(report.DoneBytes, report.TotalBytes) < 0 {
		return none, fault.New(http.StatusUnprocessableEntity, `"done_bytes" and "total_bytes" must not be negative`)
	}
	err = a.models.ReportDownload(report)
	return report.ModelDownload, err
}

func checkAlias(alias *client.ModelAlias) error {
	if len(alias.Fallbacks) > maxFallbacks || (alias.Model == "" && len(alias.Fallbacks) > 0) {
		return fault.New(http.StatusUnprocessableEntity, `"fallbacks" are up to %d models that follow "model"`, maxFallbacks)
	}
	return cmp.Or(checkModelName("alias", alias.Alias), checkModelName("model", cmp.Or(alias.Model, alias.Alias)))
}

func checkDefault(choice *client.DefaultModel) error {
	if choice.Port && choice.Model == "" { // which removes the port's default
		return nil
	}
	return checkModelName("model", choice.Model)
}

func (a modelAPI) search(c *gin.Context) (none client.ModelSearch, err error) {
	words := strings.TrimSpace(c.Query("words"))
	if words == "" || len(words) > maxModelName {
		return none, fault.New(http.StatusUnprocessableEntity, `"words" must have 1 to %d bytes`, maxModelName)
	}
	return a.models.Search(c.Request.Context(), words)
}

func checkLink(request *client.LinkRequest) error {
	const maxPaths = 100
	if len(request.Paths) == 0 || len(request.Paths) > maxPaths ||
		slices.ContainsFunc(request.Paths, func(path string) bool { return !filepath.IsAbs(path) }) {
		return fault.New(http.StatusUnprocessableEntity, `"paths" must be 1 to %d absolute paths`, maxPaths)
	}
	return nil
}

func checkImport(request *client.ModelImport) error {
	if !filepath.IsAbs(request.Path) {
		return fault.New(http.StatusUnprocessableEntity, `"path" must be an absolute path`)
	}
	return nil
}
