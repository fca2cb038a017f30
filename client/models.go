package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
)

// Model is one that the model server knows.
type Model struct {
	ID         string   `json:"id"`
	Labels     []string `json:"labels"`
	Recipe     string   `json:"recipe,omitempty"` // the backend that runs it, or cloud
	SizeBytes  int64    `json:"size_bytes,omitempty"`
	Downloaded bool     `json:"downloaded"`
	Loaded     bool     `json:"loaded"`           // only a Lemonade says
	Kept       bool     `json:"kept"`             // against the idle rules
	Server     string   `json:"server,omitempty"` // the added server that has it

	Linked  bool   `json:"linked,omitempty"`  // its files are another program's
	Missing string `json:"missing,omitempty"` // the drive or file without which it cannot be used now

	Default bool     `json:"default,omitempty"` // it answers when no model is named
	Aliases []string `json:"aliases,omitempty"`

	Displaced []string `json:"displaced,omitempty"` // only after a load: the models that were unloaded to make room
}

// ModelDetails is all that is known of one model.
type ModelDetails struct {
	Model
	Checkpoint     string `json:"checkpoint,omitempty"`   // where its files come from
	ContextSize    int    `json:"ctx_size,omitempty"`     // as it is loaded, or would be
	MaxContextSize int    `json:"max_ctx_size,omitempty"` // as it was trained
	Device         string `json:"device,omitempty"`       // while it is loaded
	IdleMinutes    *int   `json:"idle_minutes,omitempty"` // its own; 0 is never
	External       bool   `json:"external"`               // its server is not gaiad's to change
	OnDemand       bool   `json:"on_demand"`              // a request for it would download it

	// These come from the header of a GGUF file on this machine.
	Architecture string `json:"architecture,omitempty"`
	Parameters   int64  `json:"parameters,omitempty"`
	Quantization string `json:"quantization,omitempty"`
}

// ModelRequest names a model, or an alias of one.
type ModelRequest struct {
	Model string `json:"model"`
}

// PrepareRequest asks for a model to be made usable.
type PrepareRequest struct {
	Model string `json:"model"`
	For   string `json:"for,omitempty"` // who waits, as ps shows it
}

// NamedServer is one to use in place of the daemon's own choice, such as one that `gaiad init` is trying out.
type NamedServer struct {
	BaseURL string `json:"base_url"`
	APIKey  string `json:"api_key,omitempty"`
}

// PullRequest asks for a model to be downloaded.
type PullRequest struct {
	Model      string `json:"model"`                // a name of the catalog, or OWNER/REPO:VARIANT
	Checkpoint string `json:"checkpoint,omitempty"` // OWNER/REPO:VARIANT, to download under that name
	Recipe     string `json:"recipe,omitempty"`     // what runs the checkpoint; llamacpp if absent
	Embedding  bool   `json:"embedding,omitempty"`  // the checkpoint makes embeddings

	Again      bool         `json:"again,omitempty"`       // have the server check and update a model that it has
	KeepTrying bool         `json:"keep_trying,omitempty"` // wait two minutes for a lost connection
	For        string       `json:"for,omitempty"`         // who waits, as ps shows it
	Server     *NamedServer `json:"server,omitempty"`
}

// BackendRequest asks GAIA's own Lemonade to install a backend.
type BackendRequest struct {
	Backend string `json:"backend"` // as in llamacpp:vulkan
}

// Job is what a model is for, in the words of GAIA's setup.
type Job string

// The jobs.
const (
	JobChat      Job = "chat"
	JobVision    Job = "vision"
	JobEmbedding Job = "embedding"
	JobSpeech    Job = "speech"
	JobVoice     Job = "voice"
	JobImage     Job = "image_creation"
	JobServer    Job = "server" // this and the next are tests of setup that are of no model
	JobAgent     Job = "agent"
)

// ModelTest asks for a model to be loaded, and to do a small piece of its job.
type ModelTest struct {
	Model  string       `json:"model"`
	Job    Job          `json:"job"`
	Server *NamedServer `json:"server,omitempty"`
}

// The kinds of error of a ModelTest, in the words of GAIA's setup screens.
const (
	KindStuck   = "stuck"
	KindMemory  = "memory"
	KindWindow  = "window"
	KindDamaged = "verify" // downloading the model again may help
	KindAnswer  = "answer"
)

// DefaultModel chooses the model for requests that name none.
type DefaultModel struct {
	Model string `json:"model"`
	Port  bool   `json:"port,omitempty"` // choose for the OpenAI port, where an empty model removes the choice
}

// ModelDownload is a model on its way to the server.
type ModelDownload struct {
	Model      string `json:"model"`
	For        string `json:"for"`
	DoneBytes  int64  `json:"done_bytes"`
	TotalBytes int64  `json:"total_bytes"` // 0 if unknown
}

// ModelImport asks for a GGUF file to be copied into Lemonade's store.
type ModelImport struct {
	Path      string `json:"path"`                // absolute, of a file or of a folder that holds one model
	Name      string `json:"name,omitempty"`      // by default the file's
	Embedding bool   `json:"embedding,omitempty"` // whatever its header says
}

// ModelAlias gives a model another name.
type ModelAlias struct {
	Alias string `json:"alias"`
	Model string `json:"model,omitempty"` // empty removes the alias

	Fallbacks []string `json:"fallbacks,omitempty"` // the first of these whose server is up answers if Model's is not
}

// ModelChoices change how a model is run. A field that is absent stays, and -1 returns it to the default.
type ModelChoices struct {
	Model       string `json:"model"`
	ContextSize *int   `json:"ctx_size,omitempty"`
	IdleMinutes *int   `json:"idle_minutes,omitempty"` // 0 is never
}

// Models lists models in the server's order.
type Models struct {
	Models []Model `json:"models"`
}

// DownloadReport tells the daemon of a download that another process has asked of the server.
type DownloadReport struct {
	ModelDownload
	PID   int  `json:"pid"` // the download is listed while this process lives, and until Ended
	Ended bool `json:"ended,omitempty"`
}

// LoadRequest asks for a model to be loaded.
type LoadRequest struct {
	Model       string `json:"model"`
	Keep        bool   `json:"keep,omitempty"`     // suspend the idle rules until it is unloaded
	ContextSize int    `json:"ctx_size,omitempty"` // 0 leaves a loaded model as it is
}

// UnloadRequest asks for a model to be unloaded.
type UnloadRequest struct {
	Model string `json:"model,omitempty"` // empty for all
}

// ModelsReleased is the outcome of an UnloadRequest.
type ModelsReleased struct {
	Unloaded []string `json:"unloaded"`
	Released []string `json:"released"` // those that are no longer kept
}

// Models lists the downloaded models, or with all set, those that can be pulled too. It starts Lemonade if need be.
func (c *Client) Models(ctx context.Context, all bool) (Models, error) {
	return call[Models](ctx, c, http.MethodGet, hostV1+"/models?all="+strconv.FormatBool(all), nil)
}

// LoadModel waits for the model slot, and loads a model.
func (c *Client) LoadModel(ctx context.Context, request LoadRequest) (Model, error) {
	return call[Model](ctx, c, http.MethodPost, hostV1+"/models/load", request)
}

// ReleaseModels stops keeping one model or all, waits for the model slot, and unloads them.
func (c *Client) ReleaseModels(ctx context.Context, request UnloadRequest) (ModelsReleased, error) {
	return call[ModelsReleased](ctx, c, http.MethodPost, hostV1+"/models/unload", request)
}

// ShowModel describes a model, downloaded or not.
func (c *Client) ShowModel(ctx context.Context, name string) (ModelDetails, error) {
	return call[ModelDetails](ctx, c, http.MethodGet, hostV1+"/models/show?model="+url.QueryEscape(name), nil)
}

// PrepareModel returns the model that a name means, once it is downloaded. Ending ctx stops the download.
func (c *Client) PrepareModel(ctx context.Context, request PrepareRequest) (string, error) {
	reply, err := call[ModelRequest](ctx, c, http.MethodPost, hostV1+"/models/prepare", request)
	return reply.Model, err
}

// RemoveModel waits for a model's users, deletes its files, and returns it as it was.
func (c *Client) RemoveModel(ctx context.Context, name string) (Model, error) {
	return call[Model](ctx, c, http.MethodPost, hostV1+"/models/remove", ModelRequest{name})
}

// ImportModel copies a GGUF file into Lemonade's store.
func (c *Client) ImportModel(ctx context.Context, request ModelImport) (ModelDetails, error) {
	return call[ModelDetails](ctx, c, http.MethodPost, hostV1+"/models/import", request)
}

// SetAlias adds, changes or removes an alias, and returns it with the model that it stands or stood for.
func (c *Client) SetAlias(ctx context.Context, alias ModelAlias) (ModelAlias, error) {
	return call[ModelAlias](ctx, c, http.MethodPost, hostV1+"/models/alias", alias)
}

// SetModel saves a model's context size or idle time.
func (c *Client) SetModel(ctx context.Context, choices ModelChoices) (ModelDetails, error) {
	return call[ModelDetails](ctx, c, http.MethodPost, hostV1+"/models/set", choices)
}

// SetDefaultModel chooses the model that answers when none is named.
func (c *Client) SetDefaultModel(ctx context.Context, choice DefaultModel) (ModelDetails, error) {
	return call[ModelDetails](ctx, c, http.MethodPost, hostV1+"/models/default", choice)
}

// PullModel downloads a model, unless the server has it. Ending ctx stops the download, and the next one resumes it.
func (c *Client) PullModel(ctx context.Context, request PullRequest, watch func(Progress)) (Progress, error) {
	return c.follow(ctx, "/models/pull", request, watch)
}

// TestModel waits for the model slot, and tries a model.
func (c *Client) TestModel(ctx context.Context, test ModelTest, watch func(Progress)) (Progress, error) {
	return c.follow(ctx, "/models/test", test, watch)
}

// InstallBackend has GAIA's own Lemonade install a backend.
func (c *Client) InstallBackend(ctx context.Context, request BackendRequest, watch func(Progress)) (Progress, error) {
	return c.follow(ctx, "/lemonade/backends", request, watch)
}
