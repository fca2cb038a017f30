package main

import (
	"cmp"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"

	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

// optionsKey is a model's id with its source, as recipe_options.json has it.
func optionsKey(id string) string {
	if strings.Contains(id, "embeddinggemma") {
		return "user." + id
	}
	return "builtin." + id
}

func (s *server) optionsFile() string { return filepath.Join(s.config, "recipe_options.json") }

// savedOptions are those of each model, which outlast the process.
func (s *server) savedOptions() map[string]object {
	saved := map[string]object{}
	_ = textfile.ReadJSON(s.optionsFile(), &saved)
	return saved
}

func (s *server) optionsOf(id string) object {
	options := object{}
	maps.Copy(options, s.customOf(id).Options)
	maps.Copy(options, s.savedOptions()[optionsKey(id)])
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
	saved, key := s.savedOptions(), optionsKey(m.ID)
	saved[key] = s.optionsOf(m.ID)
	maps.Copy(saved[key], changes)
	maps.DeleteFunc(saved[key], func(_ string, value any) bool { return value == nil })
	_ = safefile.WriteJSON(s.optionsFile(), saved)
	c.reply(http.StatusOK, object{"model_name": m.ID, "recipe": recipe(m), "saved": saved[key]})
}

var argument = regexp.MustCompile(`"[^"]*"|[^ ]+`)

// sharedArgs are those that config.json gives every llama-server.
func (s *server) sharedArgs() (args []string) {
	var config struct{ LlamaCpp struct{ Args string } }
	_ = textfile.ReadJSON(filepath.Join(s.config, "config.json"), &config)
	for _, arg := range argument.FindAllString(config.LlamaCpp.Args, -1) {
		args = append(args, strings.Trim(arg, `"`))
	}
	return args
}
