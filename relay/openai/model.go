package openai

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"strings"

	"gaiad/internal/fault"
)

// maxAliased bounds a JSON body that names an alias, as it is rewritten in memory.
const maxAliased = 32 << 20

// preparingHost is a Host that can download a model before its request takes the slot.
type preparingHost interface {
	Prepare(ctx context.Context, model, key string) (string, error)
}

// prepareModel replaces an alias with its model, and waits for the download of one that GAIA's Lemonade lacks.
func (x *exchange) prepareModel() error {
	if x.upload.model == "" {
		return nil
	}
	server, err := x.findServer()
	if err != nil {
		return err
	}
	if model := server.prefs.Resolve(x.upload.model); model != x.upload.model {
		if err := x.upload.rename(model); err != nil {
			return err
		}
	}
	host, prepares := x.handler.options.Host.(preparingHost)
	if !prepares || server.External || !server.lacks(x.handler.life, x.upload.model) {
		return nil
	}
	_, err = host.Prepare(x.waiting, x.upload.model, x.claim.key)
	if status := fault.Status(err); status == http.StatusNotFound || status == http.StatusConflict {
		return &refusal{code: "model_not_found", param: "model", cause: fault.New(http.StatusNotFound, "%w", err)}
	}
	return cmp.Or(context.Cause(x.waiting), err)
}

// lacks is false if the server gave no list.
func (s *server) lacks(ctx context.Context, model string) bool {
	if _, listed := s.recipeOf(model); listed {
		return false
	}
	s.relist(ctx)
	_, listed := s.recipeOf(model)
	return !listed && s.recipes.Load() != nil
}

// rename replaces the body with one that names another model.
func (u *upload) rename(model string) (err error) {
	renamed := upload{contentType: u.contentType, model: model, stream: u.stream, dir: u.dir}
	if boundary := formBoundary(u.contentType); boundary != "" {
		err = renamed.copyForm(u.reader(), boundary)
	} else {
		err = renamed.copyObject(u)
	}
	u.close()
	*u = renamed
	if _, known := errors.AsType[*fault.Error](err); err != nil && !known {
		return fault.New(http.StatusBadRequest, "cannot put the model's name in place of its alias: %w", err)
	}
	return err
}

func (u *upload) copyObject(from *upload) error {
	if from.size > maxAliased {
		return fault.New(http.StatusRequestEntityTooLarge, "a body that names an alias is limited to %d MiB", maxAliased>>20).Fix("name the model %s", u.model)
	}
	var object fields
	if err := json.NewDecoder(from.reader()).Decode(&object); err != nil {
		return err
	}
	object["model"], _ = json.Marshal(u.model)
	encoder := json.NewEncoder(u)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(object)
}

func (u *upload) copyForm(from io.Reader, boundary string) error {
	to := multipart.NewWriter(u)
	if err := to.SetBoundary(boundary); err != nil {
		return err
	}
	for form := multipart.NewReader(from, boundary); ; {
		part, err := form.NextRawPart()
		if errors.Is(err, io.EOF) {
			return to.Close()
		}
		if err != nil {
			return err
		}
		var content io.Reader = part
		if part.FormName() == "model" {
			content = strings.NewReader(u.model)
		}
		copied, err := to.CreatePart(part.Header)
		if err == nil {
			_, err = io.Copy(copied, content)
		}
		if err != nil {
			return err
		}
	}
}
