package main

import (
	"cmp"
	"net/http"
	"path/filepath"
	"slices"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/textfile"
)

// pulledFile has the models that a pull or a delete has changed.
const pulledFile = "standin-pulled.json"

type change struct {
	script.Model
	Removed bool
}

func (s *server) changes() (changes []change) {
	_ = textfile.ReadJSON(filepath.Join(s.cache, pulledFile), &changes)
	return changes
}

func (s *server) change(changed change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := slices.DeleteFunc(s.changes(), func(other change) bool { return other.ID == changed.ID })
	s.save(pulledFile, append(others, changed))
}

func (s *server) catalog() []script.Model {
	models := s.behaviour().Models
	for _, changed := range s.changes() {
		i := slices.IndexFunc(models, func(m script.Model) bool { return m.ID == changed.ID })
		switch {
		case i >= 0 && changed.Removed:
			models = slices.Delete(models, i, i+1)
		case i >= 0 && changed.Downloaded:
			models[i].Downloaded, models[i].Size = true, changed.Size
		case i >= 0:
			models[i].Downloaded = false
		case !changed.Removed:
			models = append(models, changed.Model)
		}
	}
	for _, custom := range s.customModels() {
		models = append(slices.DeleteFunc(models, func(m script.Model) bool { return m.ID == custom.ID }), custom.Model)
	}
	return models
}

// markDownloaded replaces the catalog's size with that of the files, as the real server does.
func (s *server) markDownloaded(m script.Model) {
	if !m.Downloaded {
		m.Downloaded, m.Size = true, cmp.Or(m.PulledSize, 0.003)
		s.change(change{Model: m})
	}
}

// deleteModel removes a model's files, and a custom model's name too.
func (s *server) deleteModel(c call) {
	var request pullRequest
	if !c.decode(&request) {
		return
	}
	m, known := s.find(request.Name)
	if !known {
		c.refuse(http.StatusUnprocessableEntity, "Model not found: "+request.Name)
		return
	}
	s.gate.Lock()
	defer s.gate.Unlock()
	for _, loaded := range s.running() {
		if loaded.ID == m.ID {
			s.stopWhenIdle(loaded, script.Unloaded)
		}
	}
	if s.customOf(m.ID).ID != "" {
		s.deleteCustom(m)
	} else {
		m.Downloaded = false
		s.change(change{m, slices.Contains(m.Labels, "custom")})
	}
	c.reply(http.StatusOK, object{"status": "success", "message": "Deleted model: " + request.Name})
}
