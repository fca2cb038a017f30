package models

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/lemonade"
)

// Pull downloads a model, unless the server has it. A download evicts nothing, so it takes no turn in the slot.
// It stops when ctx ends, and the next one resumes it.
func (m *Manager) Pull(ctx context.Context, asked client.PullRequest, watch func(client.Progress)) (client.Progress, error) {
	if asked.Checkpoint == "" && asked.Server == nil {
		prefs, _ := m.Prefs() // without them, a name is still itself
		asked.Model = prefs.Resolve(asked.Model)
		// Such a name would be taken for a repository's.
		if strings.Contains(asked.Model, "/") && (m.mainHas(asked.Model) || IsElsewhere(m.Paths, asked.Model)) {
			model, err := m.Show(ctx, asked.Model)
			return client.Progress{Stage: client.Done, Model: model.ID}, err
		}
	}
	request := modelserver.PullRequest{Name: asked.Model, Checkpoint: asked.Checkpoint, Recipe: asked.Recipe, Embedding: asked.Embedding}
	request = request.Complete()
	outcome := client.Progress{Stage: client.Done, Model: modelid.Bare(request.Name)}
	release := m.Leases.Hold("the download of " + outcome.Model)
	defer release()
	entry, err := m.downloads.begin(ctx, client.ModelDownload{Model: outcome.Model, For: cmp.Or(asked.For, "a client")})
	if err != nil {
		return outcome, err
	}
	defer m.downloads.end(entry)

	wayToServer := m.endpointOf(asked.Server)
	request, needed, err := m.planPull(ctx, wayToServer, asked, request, entry)
	if err != nil || !needed {
		return outcome, err
	}
	m.Events.Info("model.downloading", outcome.Model, "downloading %s: %s asked for it", outcome.Model, entry.For)
	watch(client.Progress{Stage: client.Began, Model: request.Name})
	download := downloadFrom(wayToServer, func(now client.Progress) {
		m.downloads.advance(entry, now.DoneBytes, now.TotalBytes)
		watch(now)
	})
	download.KeepTrying = asked.KeepTrying
	if err := download.Model(ctx, request); err != nil {
		return outcome, m.pullFailed(ctx, asked.Model, err)
	}
	m.Changed()
	m.Events.Info("model.downloaded", outcome.Model, "downloaded %s", outcome.Model)
	outcome.Fetched = true
	server, err := wayToServer(ctx)
	if err == nil && !server.External {
		_, err = m.saveOptions(ctx, server, request.Name)
	}
	return outcome, err
}

// planPull returns what to ask of the server, and whether anything need be asked.
func (m *Manager) planPull(
	ctx context.Context, wayToServer func(context.Context) (modelserver.Endpoint, error),
	asked client.PullRequest, request modelserver.PullRequest, entry *download,
) (_ modelserver.PullRequest, needed bool, err error) {
	server, err := wayToServer(ctx)
	if err != nil {
		return request, false, err
	}
	var unwritable error
	if !server.External {
		unwritable = m.followStoreIfAlone(ctx, server, 1)
	}
	catalog, err := server.Catalog(ctx)
	if err != nil {
		return request, false, explainSilence(server, err)
	}
	existing, listed := modelserver.Find(catalog, request.Name)
	if listed && asked.Checkpoint == "" && !strings.Contains(asked.Model, "/") {
		request = modelserver.PullRequest{Name: existing.ID} // a name alone means whatever the server has under it
		m.downloads.advance(entry, 0, existing.Bytes())
	}
	switch {
	case server.External && len(catalog) > 0 && !modelserver.IsLemonade(catalog):
		return request, false, fault.New(http.StatusConflict, "the server at %s is no Lemonade, so gaiad cannot download to it", server.BaseURL).
			Fix("add the model there")
	case !listed && request.Checkpoint == "":
		return request, false, fault.New(http.StatusNotFound, "there is no model %q", plain.Cut(asked.Model, 200)).
			Fix("see `gaiad models list --all`, or name its files as OWNER/REPO:VARIANT, alone or with --checkpoint")
	case listed && !server.External && filepath.IsAbs(existing.Checkpoint) && asked.Checkpoint == "" && request.Checkpoint == "":
		return request, false, m.checkFiles(server, existing) // it has no source to download from
	case unwritable != nil && (!listed || !existing.IsDownloaded() || asked.Again):
		return request, false, unwritable
	case listed && request.Checkpoint != "" && !strings.EqualFold(request.Checkpoint, existing.Checkpoint):
		return request, true, m.freeName(ctx, server, existing, catalog)
	}
	return request, !listed || !existing.IsDownloaded() || asked.Again, nil
}

// freeName removes the registration that a failed pull leaves behind, and refuses any other holder of the name.
func (m *Manager) freeName(ctx context.Context, server modelserver.Endpoint, holder modelserver.Model, catalog []modelserver.Model) error {
	taken := fault.New(http.StatusConflict, "the name %s belongs to %s", holder.ID, holder.Checkpoint)
	switch {
	case !slices.Contains(holder.Labels, "custom"), server.External:
		return taken.Fix("choose another name, as in `gaiad models pull NAME --checkpoint OWNER/REPO:VARIANT`")
	case holder.IsDownloaded(), filepath.IsAbs(holder.Checkpoint):
		return taken.Fix("choose another name, or remove that model with `gaiad models rm %s`", holder.ID)
	}
	return m.discard(ctx, server, holder, catalog)
}

func (m *Manager) pullFailed(ctx context.Context, name string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err = downloadFault("download "+name, err)
	m.Events.Warn("model.failed", name, "%v", err)
	return err
}

// InstallBackend has GAIA's own Lemonade install a backend.
func (m *Manager) InstallBackend(ctx context.Context, request client.BackendRequest, watch func(client.Progress)) (client.Progress, error) {
	release := m.Leases.Hold("the install of " + request.Backend)
	defer release()
	own := func(ctx context.Context) (modelserver.Endpoint, error) {
		if _, err := m.EnsureOwn(ctx, client.LaunchRequest{}, "a backend is to be installed"); err != nil {
			return modelserver.Endpoint{}, err
		}
		return lemonade.Own(m.Paths)
	}
	if err := downloadFrom(own, watch).Backend(ctx, request.Backend); err != nil {
		return client.Progress{}, downloadFault("install the backend "+request.Backend, err)
	}
	return client.Progress{Stage: client.Done}, nil
}

func downloadFrom(wayToServer func(context.Context) (modelserver.Endpoint, error), watch func(client.Progress)) modelserver.Download {
	return modelserver.Download{
		Server: wayToServer,
		Progress: func(done, total int64) {
			watch(client.Progress{Stage: client.Downloading, DoneBytes: done, TotalBytes: total})
		},
		Retrying: func(cause error, until time.Time) {
			watch(client.Progress{Stage: client.Retrying, Detail: cause.Error(), Until: clock.Seconds(until)})
		},
	}
}

// downloadFault gives a failure its kind, by which setup chooses its advice.
func downloadFault(doing string, err error) error {
	kind, refusal := modelserver.FailureOf(err), modelserver.RefusalOf(err)
	if refusal != nil {
		refusal.Message, _, _ = strings.Cut(refusal.Message, " \n") // a page of usage can follow
	}
	failure := fault.New(http.StatusBadGateway, "cannot %s: %w", doing, err).OfKind(string(kind))
	if modelserver.IsUntrusted(err) {
		return failure.Fix("%s; or download the model yourself, and run `gaiad models import FILE`", remedyForTrust())
	}
	if refusal == nil || kind == modelserver.LostConnection {
		return failure.Fix("try again to resume")
	}
	return failure
}

// remedyForTrust knows that Lemonade's curl reads no variable such as SSL_CERT_FILE, and on Linux only the file that it was built with.
func remedyForTrust() string {
	const bundle = "/etc/ssl/certs/ca-certificates.crt"
	if runtime.GOOS != "linux" {
		return "Lemonade trusts only the system's certificate authorities, so add yours there"
	}
	if _, err := os.Stat(bundle); err != nil {
		return "Lemonade reads each certificate authority from " + bundle + ", which this system lacks; on Fedora, run " +
			"`sudo ln -s /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem " + bundle + "`"
	}
	return "Lemonade trusts only " + bundle + ", so add your certificate authority to the system's " +
		"with update-ca-certificates or update-ca-trust"
}
