package main

import (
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
		m.Downloaded, m.Size = true, float64(info.Size())/(1<<30)
	}
	s.change(change{Model: m})
	c.reply(http.StatusOK, object{"status": "success", "model_name": request.Name, "message": "Model imported and registered successfully"})
}
