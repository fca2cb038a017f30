package main

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gaiad/integration/standin/lemond/script"
)

// shortName is how the server lists a model: user.tiny is tiny.
func shortName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "user."), "extra.")
}

func untagged(name string) string { return strings.TrimSuffix(name, ":latest") }

func (s *server) find(name string) (script.Model, bool) {
	for _, m := range s.catalog() {
		if m.ID == shortName(name) {
			return m, true
		}
	}
	return script.Model{}, false
}

// require is find, with the server's answer to an unknown name.
func (s *server) require(c call, name string) (script.Model, bool) {
	m, known := s.find(name)
	if !known {
		modelError(c, http.StatusNotFound, "model_not_found", name, "Model '"+name+"' was not found. "+
			"Use 'lemonade list' or GET /api/v1/models?show_all=true to see all available models.")
	}
	return m, known
}

func modelError(c call, status int, code, name, message string) {
	c.reply(status, object{"error": object{"code": code, "type": code, "param": "model", "requested_model": name, "message": message}})
}

func kind(m script.Model) string {
	if slices.Contains(m.Labels, "embeddings") {
		return "embedding"
	}
	return "llm"
}

func recipe(m script.Model) string { return cmp.Or(m.Recipe, "llamacpp") }

func (s *server) describe(m script.Model) object {
	described := object{
		"id": m.ID, "object": "model", "owned_by": "lemonade", "created": 1234567890, "checkpoint": m.Checkpoint,
		"recipe": recipe(m), "labels": append([]string{}, m.Labels...), "downloaded": m.Downloaded, "context_length": s.contextOf(m.ID),
		"recipe_options": s.optionsOf(m.ID), "max_context_window": trainedContext(m),
	}
	if custom := s.customOf(m.ID); custom.ID != "" {
		described["checkpoints"] = custom.Checkpoints
	}
	if m.File != "" && filepath.Ext(m.File) != ".gguf" { // the real one reads no other file's header
		delete(described, "max_context_window")
	}
	if m.Size > 0 {
		described["size"] = m.Size
	}
	return described
}

func (s *server) listModels(c call) {
	s.passGate()
	listed := []object{}
	for _, m := range s.catalog() {
		if m.Downloaded || c.request.URL.Query().Get("show_all") == "true" {
			listed = append(listed, s.describe(m))
		}
	}
	c.reply(http.StatusOK, object{"object": "list", "data": listed})
}

func (s *server) showModel(c call) {
	if m, known := s.require(c, c.request.PathValue("id")); known {
		c.reply(http.StatusOK, s.describe(m))
	}
}

func (s *server) load(c call) {
	var request struct {
		Name        string `json:"model_name"`
		ContextSize int    `json:"ctx_size"`
	}
	if !c.decode(&request) {
		return
	}
	if request.Name == "" {
		c.reply(http.StatusBadRequest, object{"error": object{
			"code": "invalid_request", "type": "invalid_request_error", "message": "Invalid request: type must be string, but is null",
		}})
		return
	}
	if m := s.acquire(c, request.Name, cmp.Or(request.ContextSize, s.contextOf(shortName(request.Name)))); m != nil {
		s.adjust(&m.requests, -1)
		c.reply(http.StatusOK, object{"status": "success", "model_name": request.Name, "checkpoint": m.Checkpoint, "recipe": recipe(m.Model)})
	}
}

// acquire returns a model with one more request counted, loading it into the pool of its kind.
// A context size of 0 accepts any. If it returns nil, it has answered.
func (s *server) acquire(c call, name string, contextSize int) *model {
	wanted, known := s.require(c, name)
	if !known {
		return nil
	}
	s.loading.Lock()
	defer s.loading.Unlock()
	m := s.makeRoom(wanted, contextSize)
	if m == nil {
		logLine("Info", "LlamaCpp", "Loading model: %s", wanted.ID)
		s.hold(nil, script.Load)
		s.markDownloaded(wanted)
		var err error
		m, err = s.spawn(wanted, cmp.Or(contextSize, s.contextOf(wanted.ID)))
		if err != nil {
			s.unloadAll()
			logLine("Error", "Router", "Failed to load model: %v", err)
			modelError(c, http.StatusInternalServerError, "model_load_error", name, "Failed to load model '"+name+"': "+err.Error())
			return nil
		}
		s.record(script.Loaded, m.ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.models = append(slices.DeleteFunc(s.models, func(other *model) bool { return other == m }), m)
	m.requests++
	m.lastUse = max(m.lastUse+1, time.Since(s.born).Milliseconds())
	return m
}

// makeRoom returns the wanted model if it is loaded. Otherwise it evicts what is in the way, once that is idle.
func (s *server) makeRoom(wanted script.Model, contextSize int) *model {
	s.gate.Lock()
	defer s.gate.Unlock()
	for _, m := range s.running() {
		if m.ID == wanted.ID && (contextSize == 0 || contextSize == m.contextSize) {
			return m
		}
	}
	for _, m := range s.evictedBy(wanted) {
		s.stopWhenIdle(m, script.Evicted)
	}
	return nil
}

func (s *server) stopWhenIdle(m *model, why string) {
	for s.adjust(&m.requests, 0) > 0 {
		time.Sleep(time.Millisecond)
	}
	s.hold(nil, script.Unload)
	m.stopped.Store(true)
	m.kill()
	s.record(why, m.ID)
	s.pause(2 * time.Second)
}

// unloadAll gives a busy model a little time, and then leaves it loaded.
func (s *server) unloadAll() {
	s.gate.Lock()
	defer s.gate.Unlock()
	for _, m := range s.running() {
		if s.adjust(&m.requests, 0) > 0 {
			s.pause(5 * time.Second)
		}
		if s.adjust(&m.requests, 0) == 0 && !s.behaviour().KeepModels {
			s.stopWhenIdle(m, script.Unloaded)
		}
	}
}

func (s *server) unload(c call) {
	var request struct {
		Name string `json:"model_name"`
	}
	if json.Unmarshal(c.body, &request) != nil || request.Name == "" {
		s.unloadAll()
		c.reply(http.StatusOK, object{"status": "success", "message": "All models unloaded successfully"})
		return
	}
	if !s.unloadOne(request.Name) {
		c.refuse(http.StatusNotFound, "Model not loaded: "+request.Name)
		return
	}
	c.reply(http.StatusOK, object{"status": "success", "message": "Model unloaded successfully", "model_name": request.Name})
}

// unloadOne waits for a busy model however long that takes, and reports whether it was loaded.
func (s *server) unloadOne(name string) bool {
	s.gate.Lock()
	defer s.gate.Unlock()
	for _, m := range s.running() {
		if m.ID == shortName(name) {
			s.stopWhenIdle(m, script.Unloaded)
			return true
		}
	}
	return false
}

// running lists the loaded models whose process lives.
func (s *server) running() []*model {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.models = slices.DeleteFunc(s.models, (*model).dead)
	return slices.Clone(s.models)
}

// adjust moves one of a model's counters, and returns it.
func (s *server) adjust(counter *int, by int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter += by
	return *counter
}

func trainedContext(m script.Model) int { return cmp.Or(m.TrainedContext, 262144) }
