package models

import (
	"errors"
	"strings"

	gguf "github.com/gpustack/gguf-parser-go"

	"gaiad/internal/fault"
)

var (
	errNotGGUF    = errors.New("is not a GGUF file")
	errIncomplete = errors.New("is incomplete or damaged")
	errNewerGGUF  = errors.New("has a version or a quantization that gaiad does not know")
)

// notModels are the other kinds of GGUF file.
var notModels = map[string]string{"projector": "an image projector", "adapter": "an adapter", "imatrix": "an importance matrix"}

// readGGUF reads a file's header, and makes sure that every tensor is there.
func readGGUF(path string) (*gguf.GGUFFile, error) {
	file, err := gguf.ParseGGUFFile(path, gguf.SkipLargeMetadata())
	switch {
	case errors.Is(err, gguf.ErrGGUFFileInvalidFormat):
		return nil, errNotGGUF
	case err != nil && strings.Contains(err.Error(), "unsupported"): // the library has no other sign of it
		return nil, errNewerGGUF
	case err != nil:
		return nil, errIncomplete
	}
	held := uint64(max(int64(file.Size)-file.TensorDataStartOffset, 0))
	for _, tensor := range file.TensorInfos {
		if tensor.Offset > held || tensor.Bytes() > held-tensor.Offset {
			return nil, errIncomplete
		}
	}
	return file, nil
}

// checkGGUF refuses a file of which Lemonade would only say that llama-server failed. One that is too new is left for that to judge.
func checkGGUF(path string) error {
	file, err := readGGUF(path)
	if errors.Is(err, errNewerGGUF) {
		return nil
	}
	if err != nil {
		return fault.Errorf("%w", err).Fix("download the model again")
	}
	if kind, found := notModels[file.Metadata().Type]; found {
		return fault.Errorf("is %s, and no model", kind).Fix("import the model that it belongs to")
	}
	return nil
}
