package main

import (
	"cmp"
	"maps"
	"net/http"
	"path/filepath"

	"gaiad/internal/textfile"
)

const optionsFile = "standin-options.json"

// savedOptions are those of each model, which outlast the process.
func (s *server) savedOptions() map[string]object {
	saved := map[string]object{}
	_ = textfile.ReadJSON(filepath.Join(s.cache, optionsFile), &saved)
	return saved
}

func (s *server) optionsOf(id string) object {
	options := object{}
	maps.Copy(options, s.savedOptions()[id])
	return options
}

// contextOf is the size of a load that names none.
func (s *server) contextOf(id string) int {
	size, _ := s.optionsOf(id)["ctx_size"].(float64)
	return cmp.Or(int(size), 4096)
}

// changeOptions merges the body into a model's saved options, and loads nothing.
func (s *server) changeOptions(c call) {
	m, known := s.require(c, c.request.PathValue("id"))
	var changes object
	if !known || !c.decode(&changes) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := s.savedOptions()
	saved[m.ID] = s.optionsOf(m.ID)
	maps.Copy(saved[m.ID], changes)
	maps.DeleteFunc(saved[m.ID], func(_ string, value any) bool { return value == nil })
	s.save(optionsFile, saved)
	c.reply(http.StatusOK, object{"model_name": m.ID, "recipe": recipe(m), "saved": saved[m.ID]})
}
