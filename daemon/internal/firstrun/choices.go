package firstrun

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/settings"
	"gaiad/lemonade/setup"
)

// Plan starts nothing. skipChat may be nil, to go by where chat runs.
func (s *Service) Plan(ctx context.Context, skipChat *bool) (setup.SetupPlan, error) {
	preview, err := s.preview(ctx, setup.Options{}, skipChat, false)
	if err != nil {
		return setup.SetupPlan{}, err
	}
	return preview.View(), nil
}

// ChooseChatModel saves default_model, or unsets it for the model that the machine would get anyway.
func (s *Service) ChooseChatModel(ctx context.Context, id string, acknowledgeNoFit bool) error {
	preview, err := s.previewOnServer(ctx)
	if err != nil {
		return err
	}
	entry, err := findEntry(preview.Catalog(), id)
	if err != nil {
		return err
	}
	if !entry.ChatChoice {
		return fault.New(http.StatusUnprocessableEntity, "%s is no chat model", entry.ID)
	}
	err = preview.Survey.CheckRuns(preview.Survey.Model(entry.ID))
	switch _, tooLarge := errors.AsType[*setup.NoFit](err); {
	case tooLarge && !acknowledgeNoFit:
		return err
	case err != nil && !tooLarge:
		return fault.New(http.StatusConflict, "%w", err)
	}
	changes := settings.DefaultModelChanges(entry.ID)
	if recommended, _ := preview.Survey.Recommended(); recommended == entry.ID {
		changes = settings.DefaultModelChanges("")
	}
	if err := settings.Save(s.Paths, changes); err != nil {
		return err
	}
	return s.saveSkipped(entry.ID, false)
}

// ChooseVisionModel saves vision_model, or with "" unsets it.
func (s *Service) ChooseVisionModel(ctx context.Context, id string) error {
	if id == "" {
		return settings.Save(s.Paths, settings.Changes{"vision_model": nil})
	}
	entry, err := s.lookUp(ctx, id, nil)
	switch {
	case err != nil:
		return err
	case !entry.ReadsImages:
		return fault.New(http.StatusUnprocessableEntity, "%s reads no images", entry.ID)
	}
	return settings.Save(s.Paths, settings.Changes{"vision_model": entry.ID})
}

// Skip leaves a planned model out of runs, or takes any model back.
func (s *Service) Skip(ctx context.Context, id string, skip bool, skipChat *bool) error {
	if !skip {
		return s.saveSkipped(id, false)
	}
	entry, err := s.lookUp(ctx, id, skipChat)
	switch {
	case err != nil:
		return err
	case !entry.Planned:
		return fault.New(http.StatusUnprocessableEntity, "%s is not part of the plan, so it cannot be skipped", entry.ID)
	}
	return s.saveSkipped(entry.ID, true)
}

func (s *Service) lookUp(ctx context.Context, id string, skipChat *bool) (setup.SetupModel, error) {
	preview, err := s.preview(ctx, setup.Options{}, skipChat, false)
	if err != nil {
		return setup.SetupModel{}, err
	}
	return findEntry(preview.Catalog(), id)
}

func (s *Service) saveSkipped(id string, skip bool) error {
	s.skipping.Lock()
	defer s.skipping.Unlock()
	choices, err := settings.LoadChoices(s.Paths.Config)
	if err != nil {
		return fault.New(http.StatusServiceUnavailable, "%w", err)
	}
	list := slices.DeleteFunc(append([]string{}, choices.SkippedModels...), func(other string) bool { return modelid.Same(other, id) })
	if skip {
		list = append(list, id)
	}
	if slices.Equal(list, choices.SkippedModels) {
		return nil
	}
	return settings.Save(s.Paths, settings.Changes{"skipped_models": list})
}
