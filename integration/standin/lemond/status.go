package main

import (
	"cmp"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"gaiad/integration/standin/lemond/script"
)

func (s *server) live(c call) {
	if s.hold(c.gone(), script.Live) {
		c.reply(http.StatusOK, object{"status": "ok"})
	}
}

// passGate waits for an unload or an eviction to finish.
func (s *server) passGate() {
	s.gate.Lock()
	defer s.gate.Unlock()
}

func (s *server) health(c call) {
	if !s.hold(c.gone(), script.Health) {
		return
	}
	s.passGate()
	models, loaded := s.running(), []object{}
	var latest any
	s.mu.Lock()
	for _, m := range models {
		status, backend := "ready", "ready"
		if m.requests > 0 {
			status, backend = "in_use", "busy"
		}
		latest = m.ID
		loaded = append(loaded, object{
			"model_name": m.ID, "type": kind(m.Model), "pid": m.process.Process.Pid, "last_use": m.lastUse,
			"is_busy": m.requests > 0, "is_streaming": m.streams > 0, "status": status, "backend_health": backend,
			"backend_alive": true, "backend_url": m.url + "/v1", "launch_command": m.process.Args, "loaded": true,
			"device": "cpu", "recipe": recipe(m.Model), "checkpoint": m.Checkpoint, "pinned": false,
			"max_context_window": trainedContext(m.Model), "recipe_options": object{"ctx_size": m.contextSize},
		})
	}
	s.mu.Unlock()
	c.reply(http.StatusOK, object{
		"status": "ok", "version": filepath.Base(filepath.Dir(os.Args[0])), "model_loaded": latest, "all_models_loaded": loaded,
		"max_models": object{"llm": s.places(), "embedding": s.places()}, "telemetry": object{"enabled": false}, "update_check_done": true,
	})
}

func (s *server) stats(c call) {
	c.reply(http.StatusOK, object{
		"request_count_total": s.finished.Load(), "input_tokens": 0, "output_tokens": 0, "time_to_first_token": 0, "tokens_per_second": 0,
	})
}

func (s *server) systemInfo(c call) {
	behaviour, recipes := s.behaviour(), map[string]map[string]object{}
	for spec := range behaviour.Backends {
		name, backend, _ := strings.Cut(spec, ":")
		if recipes[name] == nil {
			recipes[name] = map[string]object{"backends": {}}
		}
		state, message := s.backendState(spec), ""
		if state == "unsupported" {
			message = "Unsupported GPU"
		}
		recipes[name]["backends"][backend] = object{"state": state, "message": message, "action": ""}
	}
	providers := []object{}
	for name := range behaviour.Providers {
		if !s.isRegistered(name) {
			continue
		}
		fromEnv, given := s.cloudKey(name)
		providers = append(providers, object{
			"name": name, "env_var_set": fromEnv != "", "runtime_key_set": given != "", "models_discovered": s.discovered(name),
			"base_url": cmp.Or(behaviour.ProviderURL, "https://"+name+".invalid/v1"),
		})
	}
	devices := object{
		"cpu":        object{"available": true, "cores": 2, "family": "x86_64", "name": "Example CPU", "threads": 2},
		"amd_gpu":    []object{},
		"amd_npu":    object{"available": false, "error": "No NPU device found"},
		"nvidia_gpu": []object{{"available": false, "error": "No NVIDIA discrete GPU found", "name": ""}},
	}
	_ = json.Unmarshal(behaviour.Devices, &devices) // there may be none
	c.reply(http.StatusOK, object{
		"OS Version": "Example OS", "Physical Memory": cmp.Or(behaviour.Memory, "23.54 GB"), "Processor": "Example CPU",
		"devices":       devices,
		"model_storage": object{"free_bytes": cmp.Or(behaviour.FreeBytes, 80e9), "path": s.store()},
		"cloud":         object{"providers": providers},
		"recipes":       recipes,
	})
}

func (s *server) isRegistered(provider string) bool {
	behaviour := s.behaviour()
	_, known := behaviour.Providers[provider]
	s.mu.Lock()
	defer s.mu.Unlock()
	_, installed := s.cloudKeys[provider]
	return known && (installed || !behaviour.NewHome)
}

func (s *server) addProvider(c call) {
	var request struct {
		Provider string `json:"provider"`
		BaseURL  string `json:"base_url"`
	}
	if json.Unmarshal(c.body, &request) != nil || request.Provider == "" || request.BaseURL == "" {
		c.refuse(http.StatusBadRequest, "A cloud install needs 'provider' and 'base_url'")
		return
	}
	s.setCloudKey(request.Provider, "")
	c.reply(http.StatusOK, object{"status": "success", "backend": "cloud", "provider": request.Provider})
}

func (s *server) cloudKey(provider string) (fromEnv, given string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return os.Getenv("LEMONADE_" + strings.ToUpper(provider) + "_API_KEY"), s.cloudKeys[provider]
}

func (s *server) setCloudKey(provider, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cloudKeys[provider] = key
}

func (s *server) discovered(provider string) int {
	if key := cmp.Or(s.cloudKey(provider)); key != "" && key == s.behaviour().Providers[provider] {
		return 3
	}
	return 0
}

// addCloudKey echoes the key in its errors, as the real server can.
func (s *server) addCloudKey(c call) {
	var request struct {
		Provider string `json:"provider"`
		Key      string `json:"api_key"`
	}
	if !c.decode(&request) {
		return
	}
	switch fromEnv, _ := s.cloudKey(request.Provider); {
	case !s.isRegistered(request.Provider):
		c.refuse(http.StatusNotFound, "Provider is not registered: "+string(c.body))
	case fromEnv != "":
		c.refuse(http.StatusConflict, "The key is set in the environment: "+string(c.body))
	default:
		s.setCloudKey(request.Provider, request.Key)
		c.reply(http.StatusOK, object{"provider": request.Provider, "models_discovered": s.discovered(request.Provider)})
	}
}

func (s *server) dropCloudKey(c call) {
	s.setCloudKey(c.request.PathValue("provider"), "")
	c.reply(http.StatusOK, object{"status": "success"})
}

func (s *server) shutdown(c call) {
	if s.behaviour().IgnoreStop {
		<-c.gone()
		return
	}
	s.unloadAll()
	c.reply(http.StatusOK, object{"status": "shutting down"})
	c.flush()
	s.closePort()
	s.exit(150 * time.Millisecond)
}
