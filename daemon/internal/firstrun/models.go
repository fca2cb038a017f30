package firstrun

import (
	"context"
	"math"
	"net/http"
	"slices"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
	"gaiad/lemonade/setup"
)

// DownloadRequest asks for one model, outside a run.
type DownloadRequest struct {
	ModelID            string `json:"model_id"`
	AcknowledgeLowDisk bool   `json:"acknowledge_low_disk"`
	KeepTrying         bool   `json:"keep_trying"` // wait two minutes for a lost connection
}

// RemovedModel is the plan after a removal.
type RemovedModel struct {
	setup.SetupPlan
	FreedGB float64 `json:"freed_gb"`
}

// Download begins one, and takes the model off skipped_models.
func (s *Service) Download(ctx context.Context, request DownloadRequest) (SetupStatus, error) {
	preview, m, err := s.findOnServer(ctx, request.ModelID)
	if err != nil {
		return SetupStatus{}, err
	}
	low := preview.Survey.CheckDisk(append(s.beingDownloaded(preview.Survey), m))
	if low != nil && !request.AcknowledgeLowDisk && !m.Downloaded {
		return SetupStatus{}, low
	}
	if err := s.saveSkipped(m.ID, false); err != nil {
		return SetupStatus{}, err
	}
	life, end, err := s.begin(m.ID, func() {
		if s.progress == nil {
			s.progress = newProgress()
		}
		s.progress.addRow(m, preview.Plan.Chat, setup.Downloading)
	})
	if err != nil {
		return SetupStatus{}, err
	}
	go func() {
		watch := setup.Watch(&console{Service: s, log: "download"}, setup.ProgressEvent{Model: m.ID})
		_, err := s.Models.Pull(life, client.PullRequest{Model: m.ID, KeepTrying: request.KeepTrying, For: "gaiad setup"}, watch)
		end(func() {
			switch row := s.progress.row(m.ID); {
			case err == nil:
				row.settle(setup.Ready)
			case life.Err() != nil:
				row.settle(setup.Cancelled)
			default:
				row.fail(err.Error(), downloadFailureKind(err))
			}
		})
	}()
	return s.Status(), nil
}

func (s *Service) beingDownloaded(survey setup.Survey) (models []setup.Model) {
	for _, j := range s.currentJobs() {
		models = append(models, survey.Model(j.model))
	}
	return models
}

// findOnServer is for a job on one model of the catalog, which needs the server.
func (s *Service) findOnServer(ctx context.Context, id string) (preview setup.Preview, m setup.Model, err error) {
	preview, err = s.previewOnServer(ctx)
	if err != nil {
		return preview, m, err
	}
	entry, err := findEntry(preview.Catalog(), id)
	if err != nil {
		return preview, m, err
	}
	err = s.checkFree(entry.ID)
	return preview, preview.Survey.Model(entry.ID), err
}

func (s *Service) previewOnServer(ctx context.Context) (setup.Preview, error) {
	preview, err := s.preview(ctx, setup.Options{}, new(false), true)
	if err == nil && !preview.Survey.Reachable {
		err = fault.New(http.StatusServiceUnavailable, "the model server is not running").Fix("start it, or run `gaiad init`")
	}
	return preview, err
}

func findEntry(catalog []setup.SetupModel, id string) (entry setup.SetupModel, err error) {
	i := slices.IndexFunc(catalog, func(entry setup.SetupModel) bool { return modelid.Same(entry.ID, id) })
	if i < 0 {
		return entry, fault.New(http.StatusUnprocessableEntity, "setup offers no model %q", plain.Cut(id, 200))
	}
	return catalog[i], nil
}

// Remove deletes a model once nobody is using the slot, and adds it to skipped_models so that no run brings it back.
func (s *Service) Remove(ctx context.Context, id string, skipChat *bool) (removed RemovedModel, err error) {
	_, m, err := s.findOnServer(ctx, id)
	switch {
	case err != nil:
		return removed, err
	case !m.Downloaded:
		return removed, fault.New(http.StatusUnprocessableEntity, "%s is not downloaded", m.ID)
	}
	_, end, err := s.begin(m.ID, func() {})
	if err != nil {
		return removed, err
	}
	_, err = s.Models.Remove(ctx, m.ID, "a client asked for that")
	end(func() {
		if err == nil && s.progress != nil {
			s.progress.Models = slices.DeleteFunc(s.progress.Models, func(row ModelProgress) bool { return row.ID == m.ID })
		}
	})
	if err != nil {
		return removed, err
	}
	if err := s.saveSkipped(m.ID, true); err != nil {
		return removed, err
	}
	removed.FreedGB = math.Round(float64(m.Bytes)/1e7) / 100
	removed.SetupPlan, err = s.Plan(ctx, skipChat)
	return removed, err
}
