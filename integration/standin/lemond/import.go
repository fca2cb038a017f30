package main

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"os"
	"path/filepath"

	"gaiad/integration/standin/lemond/script"
)

func (s *server) importFolder(id string) string {
	return filepath.Join(s.cache, "models", "models--"+id)
}

// importLocal registers the file that a client has put in the store.
func (s *server) importLocal(c call, request pullRequest) {
	m := script.Model{ID: shortName(request.Name), Recipe: request.Recipe, Labels: []string{"custom", "chat"}}
	if request.Embedding {
		m.Labels[1] = "embeddings"
	}
	m.Checkpoint = filepath.Join("models--"+m.ID, m.ID+".gguf")
	m.File = filepath.Join(s.cache, "models", m.Checkpoint)
	if info, err := os.Stat(m.File); err == nil {
		m.Downloaded, m.Size, m.TrainedContext = true, float64(info.Size())/(1<<30), contextInHeader(m.File)
	}
	s.change(change{Model: m})
	c.reply(http.StatusOK, object{"status": "success", "model_name": request.Name, "message": "Model imported and registered successfully"})
}

// contextInHeader finds the trained context among a GGUF file's first keys, or gives 0.
func contextInHeader(path string) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	header, _ := io.ReadAll(io.LimitReader(file, 64<<10))
	const uint32Type = "\x04\x00\x00\x00"
	_, value, _ := bytes.Cut(header, []byte(".context_length"+uint32Type))
	if len(value) < 4 {
		return 0
	}
	return int(binary.LittleEndian.Uint32(value))
}
