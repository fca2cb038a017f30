package models

import (
	"errors"

	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
)

// notModels are the other kinds of GGUF file.
var notModels = map[string]string{"projector": "an image projector", "mmproj": "an image projector", "adapter": "an adapter", "imatrix": "an importance matrix"}

// checkGGUF refuses a file of which Lemonade would only say that llama-server failed. One that is too new is left for that to judge.
func checkGGUF(path string) error {
	header, err := modelfile.Read(path)
	if errors.Is(err, modelfile.ErrNewer) {
		return nil
	}
	if err != nil {
		return fault.Errorf("%w", err).Fix("download the model again")
	}
	if kind, found := notModels[header.Type]; found {
		return fault.Errorf("is %s, and no model", kind).Fix("import the model that it belongs to")
	}
	return nil
}
