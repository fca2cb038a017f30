package models

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/modelfile"
	"gaiad/internal/modelserver"
	"gaiad/lemonade"
)

// Facts are what a model's GGUF header says of it.
type Facts struct {
	Architecture string
	Parameters   int64
	Quantization string
}

// fileFacts are those of one file, for as long as it has this size and time.
type fileFacts struct {
	Facts
	size     int64
	modified time.Time
	err      error
}

// Facts are empty unless the model is a GGUF file of GAIA's own Lemonade. They start nothing, and each file is read once.
func (m *Manager) Facts(ctx context.Context, model modelserver.Model) Facts {
	facts, _ := m.readParts(m.mainFile(ctx, model)) // a load says what is wrong with a file
	return facts
}

// OnDisk gives the size and time of a model's weights, where Facts would know them. Lemonade rounds the one, and makes up the other.
func (m *Manager) OnDisk(ctx context.Context, model modelserver.Model) (bytes int64, modified time.Time) {
	for _, part := range modelfile.Parts(m.mainFile(ctx, model)) {
		info, err := os.Stat(part)
		if err != nil {
			return 0, time.Time{}
		}
		bytes, modified = bytes+info.Size(), info.ModTime()
	}
	return bytes, modified
}

// mainFile remembers where Lemonade put a download, since it is often stopped.
func (m *Manager) mainFile(ctx context.Context, model modelserver.Model) string {
	if model.Recipe != "llamacpp" || !model.IsDownloaded() || m.usesExternal() {
		return ""
	}
	if filepath.IsAbs(model.Checkpoint) {
		return model.Checkpoint
	}
	if server, stopped := lemonade.Own(m.Paths); stopped == nil {
		if files, err := server.Files(ctx, model.ID); err == nil {
			m.files.paths.Store(model.ID, files["main"])
		}
	}
	known, _ := m.files.paths.Load(model.ID)
	path, _ := known.(string)
	return path
}

// readParts reads a model's whole header. It refuses a file of which Lemonade would only say that llama-server failed.
func (m *Manager) readParts(path string) (all Facts, err error) {
	for i, part := range modelfile.Parts(path) {
		facts, err := m.readFile(part)
		if err != nil && !errors.Is(err, modelfile.ErrNewer) { // which is left for llama-server to judge
			return Facts{}, fault.Errorf("%s %w", part, err).Fix("download the model again")
		}
		if i == 0 {
			all.Architecture = facts.Architecture
		}
		all.Quantization = cmp.Or(all.Quantization, facts.Quantization)
		all.Parameters += facts.Parameters
	}
	return all, nil
}

func (m *Manager) readFile(path string) (Facts, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Facts{}, errors.New("is missing")
	}
	cached, _ := m.files.facts.Load(path)
	if known, found := cached.(fileFacts); found && known.size == info.Size() && known.modified.Equal(info.ModTime()) {
		return known.Facts, known.err
	}
	header, err := modelfile.Read(path)
	facts := Facts{header.Architecture, header.Parameters, header.Quantization}
	if _, mayPass := errors.AsType[*os.PathError](err); !mayPass {
		m.files.facts.Store(path, fileFacts{facts, info.Size(), info.ModTime(), err})
	}
	return facts, err
}
