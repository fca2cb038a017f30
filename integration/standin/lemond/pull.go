package main

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/integration/standin/lemond/script"
)

type pullRequest struct {
	Name         string   `json:"model_name"`
	Checkpoint   string   `json:"checkpoint"`
	Recipe       string   `json:"recipe"`
	Backend      string   `json:"backend"`
	Labels       []string `json:"labels"`
	Embedding    bool     `json:"embedding"`
	Stream       bool     `json:"stream"`
	Subscribe    *bool    `json:"subscribe"`
	DoNotUpgrade bool     `json:"do_not_upgrade"`
}

// conclude ends a pull or an install. In a stream, a failure is an event after a 200.
func (r pullRequest) conclude(c call, status int, body object) {
	switch {
	case !r.Stream:
		c.reply(status, body)
	case status != http.StatusOK:
		c.event("error", body)
	default:
		complete := progress("", 0, 0, 0, 0)
		complete["percent"] = 100
		c.event("complete", complete)
	}
}

func progress(file string, done, earlier, shownTotal, total int64) object {
	return object{
		"file": file, "file_index": 1, "total_files": 1, "bytes_downloaded": done, "bytes_previously_downloaded": earlier,
		"bytes_total": shownTotal, "total_download_size": total, "percent": 100 * done / max(total, 1),
	}
}

func (s *server) pull(c call) {
	var request pullRequest
	if !c.decode(&request) {
		return
	}
	m, known := s.find(request.Name)
	if !known {
		m = script.Model{ID: shortName(request.Name), Checkpoint: request.Checkpoint, Recipe: request.Recipe, Labels: append(request.Labels, "custom")}
		if request.Embedding {
			m.Labels = append(m.Labels, "embeddings")
		}
	}
	switch {
	case s.behaviour().Offline:
		c.reply(http.StatusBadRequest, object{"code": "lemond_offline", "error": "Lemond is in offline mode, models not downloaded"})
	case !known && (!strings.HasPrefix(request.Name, "user.") || request.Checkpoint == "" || request.Recipe == ""):
		request.conclude(c, http.StatusBadRequest, object{"code": "unknown_model", "error": "When registering a new model, " +
			"the model name must include the `user` namespace, for example `user.Phi-4-Mini-GGUF`. Received: " + request.Name})
	case known && request.Checkpoint != "" && request.Checkpoint != m.Checkpoint:
		request.conclude(c, http.StatusInternalServerError, object{"error": "Model '" + request.Name + "' is already registered with different model metadata"})
	case m.Downloaded && request.DoNotUpgrade && request.Stream:
		c.event("complete", object{"status": "ok"})
	case request.Subscribe != nil && !*request.Subscribe:
		s.startJob(c, request.Name, m)
	default:
		if !known {
			s.change(change{Model: m}) // before the download, so a failure keeps the name
		}
		if _, variant, _ := strings.Cut(m.Checkpoint, ":"); variant == script.MissingVariant {
			request.conclude(c, http.StatusInternalServerError, object{"error": "No .gguf files found for variant Q9. \n    The CHECKPOINT:VARIANT scheme is"})
			return
		}
		if err := s.download(c, request, m.ID+".gguf", cmp.Or(int64(m.Size*1e9), 3117056)); err != nil {
			request.conclude(c, http.StatusInternalServerError, object{"error": err.Error()})
			return
		}
		s.markDownloaded(m)
		request.conclude(c, http.StatusOK, object{"status": "success", "model_name": request.Name})
	}
}

// download can be held half way, and resumes from there. As recorded, the total drops to 0 early on.
func (s *server) download(c call, request pullRequest, file string, size int64) error {
	partial, earlier := filepath.Join(s.cache, file+".partial"), int64(0)
	if _, err := os.Stat(partial); err == nil {
		earlier = size / 2
	}
	report := func(done, shownTotal int64) {
		if request.Stream {
			c.event("progress", progress(file, done, min(done, earlier), shownTotal, size))
		}
	}
	report(0, size)
	report(earlier, 0)
	if err := os.WriteFile(partial, nil, 0o600); err != nil {
		return err
	}
	report(size/2, size)
	if !s.hold(c.gone(), script.Pull) {
		return errors.New("Download cancelled")
	}
	if message := s.behaviour().PullError; message != "" {
		return errors.New(message)
	}
	report(size, size)
	report(size, size)
	return os.Remove(partial)
}

func (s *server) startJob(c call, name string, m script.Model) {
	job := func(status string) object {
		running := status == "downloading"
		return object{"id": "model:" + name, "model_name": name, "type": "model", "status": status, "running": running, "complete": !running}
	}
	s.mu.Lock()
	index := len(s.jobs)
	s.jobs = append(s.jobs, job("downloading"))
	s.mu.Unlock()
	go func() {
		s.hold(nil, script.Pull)
		s.markDownloaded(m)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.jobs[index] = job("completed")
	}()
	c.reply(http.StatusOK, job("downloading"))
}

func (s *server) downloads(c call) {
	s.mu.Lock()
	jobs := slices.Clone(s.jobs)
	s.mu.Unlock()
	c.reply(http.StatusOK, append([]object{}, jobs...))
}

func (s *server) versionFile(spec string) string {
	name, backend, _ := strings.Cut(spec, ":")
	return filepath.Join(s.cache, "bin", name, backend, "version.txt")
}

func (s *server) backendState(spec string) string {
	if _, err := os.Stat(s.versionFile(spec)); err == nil {
		return "installed"
	}
	return s.behaviour().Backends[spec]
}

func (s *server) install(c call) {
	var request pullRequest
	if !c.decode(&request) {
		return
	}
	if request.Backend == "cloud" {
		s.addProvider(c)
		return
	}
	spec, behaviour := request.Recipe+":"+request.Backend, s.behaviour()
	var err error
	switch state := s.backendState(spec); {
	case request.Recipe == "" || request.Backend == "":
		c.refuse(http.StatusBadRequest, "Both 'recipe' and 'backend' are required")
		return
	case state == "unsupported":
		c.refuse(http.StatusBadRequest, "Cannot install "+spec+" on this system: Unsupported GPU")
		return
	case state == "installed":
	case behaviour.ManualSetup:
		c.reply(http.StatusOK, object{"recipe": request.Recipe, "backend": request.Backend, "action": "https://example.com/setup"})
		return
	case state == "":
		err = errors.New("Unknown recipe: " + request.Recipe)
	case behaviour.Offline:
		err = errors.New("Cannot install " + spec + ": offline mode")
	default:
		err = s.download(c, request, request.Backend+".tar.gz", 30e6)
		if err == nil {
			err = errors.Join(os.MkdirAll(filepath.Dir(s.versionFile(spec)), 0o700), os.WriteFile(s.versionFile(spec), []byte("b10375"), 0o600))
		}
	}
	if err != nil {
		request.conclude(c, http.StatusInternalServerError, object{"error": err.Error()})
		return
	}
	request.conclude(c, http.StatusOK, object{"status": "success", "recipe": request.Recipe, "backend": request.Backend})
}
