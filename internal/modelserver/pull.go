package modelserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/plain"
)

// PullRequest is a model to download, and the body of Lemonade's pull. A model of the catalogue needs only its Name.
type PullRequest struct {
	Name       string `json:"model_name"`
	Checkpoint string `json:"checkpoint,omitempty"` // as in owner/repo:variant
	Recipe     string `json:"recipe,omitempty"`
	Projector  string `json:"mmproj,omitempty"`
	Embedding  bool   `json:"embedding,omitempty"`
	Vision     bool   `json:"vision,omitempty"`
	Reasoning  bool   `json:"reasoning,omitempty"`
}

// Complete fills in what a name implies: the files of a model that GAIA adds to the catalogue, or for
// OWNER/REPO:VARIANT that checkpoint and the name REPO-VARIANT.
func (r PullRequest) Complete() PullRequest {
	known, _ := hardware.Find(r.Name)
	switch {
	case r.Checkpoint == "" && known.Checkpoint != "":
		r = PullRequest{
			Name: known.ID, Checkpoint: known.Checkpoint, Projector: known.Projector,
			Embedding: known == hardware.Embedder, Vision: known.Vision, Reasoning: known.Reasoning,
		}
	case r.Checkpoint == "" && strings.Contains(r.Name, "/"):
		repo, variant, _ := strings.Cut(r.Name, ":")
		r.Checkpoint, r.Name = r.Name, path.Base(repo)
		variant = strings.TrimSuffix(variant, ".gguf")
		if variant != "" && variant != "*" {
			r.Name += "-" + strings.ReplaceAll(strings.TrimPrefix(variant, r.Name+"-"), "/", "-")
		}
	}
	if r.Checkpoint != "" {
		r.Name, r.Recipe = hardware.UserID(r.Name), cmp.Or(r.Recipe, "llamacpp")
	}
	return r
}

// Model downloads a model and saves its options. It reports false if the server had it already.
// The download stops when ctx ends, and the next one resumes it.
func (d Download) Model(ctx context.Context, paths home.Paths, asked PullRequest) (fetched bool, err error) {
	server, err := d.Server(ctx)
	if err != nil {
		return false, err
	}
	catalogue, err := server.Catalogue(ctx)
	if err != nil {
		return false, err
	}
	request := asked.Complete()
	existing, listed := Find(catalogue, request.Name)
	if listed && asked.Checkpoint == "" && !strings.Contains(asked.Name, "/") {
		request = PullRequest{Name: asked.Name} // a name alone means whatever the server has under it
	}
	switch {
	case server.External && len(catalogue) > 0 && catalogue[0].Recipe == "":
		return false, fault.New(http.StatusConflict, "the server at %s is no Lemonade, so gaiad cannot download to it", server.BaseURL).Fix("add the model there")
	case !listed && request.Checkpoint == "":
		return false, fault.New(http.StatusNotFound, "there is no model %q", plain.Cut(asked.Name, 200)).
			Fix("see `gaiad models list --all`, or name its files as OWNER/REPO:VARIANT, alone or with --checkpoint")
	case listed && request.Checkpoint != "" && !strings.EqualFold(request.Checkpoint, existing.Checkpoint):
		if err := server.freeName(ctx, existing); err != nil {
			return false, err
		}
	case listed && existing.IsDownloaded() && !d.Again:
		return false, nil
	}
	if d.Beginning != nil {
		d.Beginning(request.Name)
	}
	d, ended := d.reporting(request.Name)
	defer ended()
	body := struct {
		PullRequest
		Stream bool `json:"stream"`
	}{request, true}
	if err := (transfer{d, "/pull", body, pullSilence}).run(ctx); err != nil {
		return false, explainPull(asked.Name, err)
	}
	server, err = d.Server(ctx)
	if err != nil {
		return true, err
	}
	return true, server.SaveOptions(ctx, paths, request.Name)
}

// reporting returns the download with its progress also passed to Report, and what reports its end.
func (d Download) reporting(model string) (_ Download, ended func()) {
	if d.Report == nil {
		return d, func() {}
	}
	report := client.DownloadReport{ModelDownload: client.ModelDownload{Model: hardware.BareID(model)}, PID: os.Getpid()}
	d.Report(report)
	var reported time.Time
	progress := d.Progress
	d.Progress = func(done, total int64) {
		if progress != nil {
			progress(done, total)
		}
		report.DoneBytes, report.TotalBytes = done, total
		if done > 0 && time.Since(reported) >= 500*time.Millisecond {
			reported = time.Now()
			d.Report(report)
		}
	}
	return d, func() {
		report.Ended = true
		d.Report(report)
	}
}

// freeName removes the registration that a failed pull leaves behind, and refuses any other holder of the name.
func (e Endpoint) freeName(ctx context.Context, holder Model) error {
	taken := fault.New(http.StatusConflict, "the name %s belongs to %s", holder.ID, holder.Checkpoint)
	switch {
	case !slices.Contains(holder.Labels, "custom"), e.External:
		return taken.Fix("choose another name, as in `gaiad models pull NAME --checkpoint OWNER/REPO:VARIANT`")
	case holder.IsDownloaded():
		return taken.Fix("choose another name, or remove that model with `gaiad models rm %s`", holder.ID)
	}
	return e.Delete(ctx, hardware.UserID(holder.ID))
}

// Delete removes a model's files, and a custom model's name.
func (e Endpoint) Delete(ctx context.Context, model string) error {
	return e.Call(ctx, http.MethodPost, "/delete", LoadRequest{Model: model}, nil)
}

func explainPull(name string, err error) error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		refusal.Message, _, _ = strings.Cut(refusal.Message, " \n") // a page of usage can follow
	}
	if !MayPass(err) {
		return fmt.Errorf("cannot download %s: %w", name, err)
	}
	return fault.New(http.StatusBadGateway, "cannot download %s: %w", name, err).Fix("try again to resume")
}
