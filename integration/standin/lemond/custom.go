package main

import (
	"cmp"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/modelfile"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

// customModel is an entry of user_models.json, with its files as they were when that was read.
type customModel struct {
	script.Model
	Source      string
	Checkpoints map[string]string
	Options     object `json:"recipe_options"`

	paths map[string]string
}

func (s *server) customFile() string { return filepath.Join(s.config, "user_models.json") }

func (s *server) store() string {
	var config struct {
		Folder string `json:"models_dir"`
	}
	_ = textfile.ReadJSON(filepath.Join(s.config, "config.json"), &config)
	if filepath.IsAbs(config.Folder) {
		return config.Folder
	}
	return filepath.Join(s.cache, "models")
}

// customModels notices no change to the file or to a drive until a model is registered or deleted.
func (s *server) customModels() (models []customModel) {
	if known := s.custom.Load(); known != nil {
		return *known
	}
	var entries map[string]customModel
	_ = textfile.ReadJSON(s.customFile(), &entries)
	store := s.store()
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		m := entries[name]
		m.ID, m.Checkpoint, m.Downloaded, m.paths = name, m.Checkpoints["main"], len(m.Checkpoints) > 0, map[string]string{}
		for role, path := range m.Checkpoints {
			if m.Source != "local_path" {
				path = filepath.Join(store, path)
			}
			_, err := os.Stat(path)
			m.paths[role], m.Downloaded = path, m.Downloaded && err == nil
			m.Size += float64(modelfile.Model{Parts: modelfile.Parts(path)}.Bytes()) / (1 << 30)
		}
		m.File = m.paths["main"]
		header, _ := modelfile.Peek(m.File)
		trained, _ := header.Own("context_length")
		m.TrainedContext = int(trained)
		models = append(models, m)
	}
	s.custom.Store(&models)
	return models
}

func (s *server) customOf(id string) customModel {
	models := s.customModels()
	if i, found := slices.BinarySearchFunc(models, id, func(m customModel, id string) int { return cmp.Compare(m.ID, id) }); found {
		return models[i]
	}
	return customModel{}
}

// rewrite changes one key of a JSON file, or with nil removes it.
func (s *server) rewrite(path, key string, value any) {
	content := object{}
	_ = textfile.ReadJSON(path, &content)
	content[key] = value
	if value == nil {
		delete(content, key)
	}
	_ = safefile.WriteJSON(path, content)
	s.custom.Store(nil)
}

func (s *server) register(c call) {
	var entry object
	if c.decode(&entry) {
		name, _ := entry["model_name"].(string)
		s.rewrite(s.customFile(), shortName(name), entry)
		s.customModels()
		c.reply(http.StatusOK, object{"status": "success", "model_name": shortName(name)})
	}
}

// deleteCustom takes the nearest models-- folder with it, wherever that is.
func (s *server) deleteCustom(m script.Model) {
	for path := m.File; path != filepath.Dir(path); path = filepath.Dir(path) {
		if strings.HasPrefix(filepath.Base(path), "models--") {
			_ = os.RemoveAll(path)
			break
		}
	}
	s.rewrite(s.customFile(), m.ID, nil)
	s.customModels()
}

func (s *server) setStore(c call) {
	var changes object
	if c.decode(&changes) {
		s.rewrite(filepath.Join(s.config, "config.json"), "models_dir", changes["models_dir"])
		c.reply(http.StatusOK, object{"status": "success", "updated": changes})
	}
}

func (s *server) listFiles(c call) {
	if m, known := s.require(c, c.request.PathValue("id")); known {
		files := []object{}
		for role, path := range s.customOf(m.ID).paths {
			files = append(files, object{"role": role, "path": path, "name": filepath.Base(path)})
		}
		c.reply(http.StatusOK, object{"model_id": m.ID, "files": files})
	}
}

// searchRegistry finds one repository, named for the query.
func (s *server) searchRegistry(c call) {
	if s.behaviour().Offline {
		c.reply(http.StatusBadRequest, object{"error": object{
			"code": "lemond_offline", "message": "Lemond is in offline mode, registry search is unavailable",
		}})
		return
	}
	c.reply(http.StatusOK, object{"results": []object{{"repository_id": "maker/" + c.request.URL.Query().Get("query"), "has_gguf": true}}})
}

func (s *server) listVariants(c call) {
	c.reply(http.StatusOK, object{"variants": []object{{"name": "F16", "size_bytes": int64(900e9)}, {"name": "Q4_K_M", "size_bytes": int64(1e9)}}})
}
