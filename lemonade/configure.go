package lemonade

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"gaiad/internal/envvar"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/modelid"
	"gaiad/internal/settings"
	"gaiad/internal/textfile"
)

// jsonObject is a JSON object whose values, known to us or not, are kept as they are.
type jsonObject map[string]json.RawMessage

func (o jsonObject) set(key string, value any) { o[key], _ = json.Marshal(value) }

func (o jsonObject) text(key string) (text string) {
	_ = json.Unmarshal(o[key], &text) // anything else reads as empty
	return text
}

// readObject takes a missing file as an empty object.
func readObject(path string) (jsonObject, error) {
	object := jsonObject{}
	err := textfile.ReadJSON(path, &object)
	if err == nil && object == nil {
		err = fmt.Errorf("%s: the file must hold a JSON object", path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return object, err
}

func writeObject(path string, object jsonObject) error {
	text, err := json.MarshalIndent(object, "", "  ")
	if err != nil {
		return err
	}
	return writeIfChanged(path, append(text, '\n'))
}

// configure brings the server's two config files to what GAIA runs it with.
func (s *Server) configure() error {
	if err := errors.Join(os.MkdirAll(s.inRoot("cache"), 0o700), os.MkdirAll(s.inRoot("config"), 0o700)); err != nil {
		return err
	}
	gaia, err := settings.LoadConfig(s.paths.Config)
	if err != nil {
		return err
	}
	budget, err := requestBudget(gaia)
	if err != nil {
		return unavailable("%w", err)
	}
	path := s.inRoot("config", "config.json")
	config, err := readObject(path)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return err
	}
	if err != nil {
		s.renameDamaged(path)
		config = jsonObject{}
	}
	config.set("config_version", 2)
	config.set("host", "localhost")
	config.set("broadcast", false)
	config.set("auto_evict", false)
	config.set("global_timeout", budget)
	seatFolder := ""
	if saved, _ := settings.Load(s.paths.Settings()); saved.SavePrompts && makeSeatFolder(s.paths) == nil {
		seatFolder = SeatFolder(s.paths)
	}
	nameSeatFolder(config, seatFolder)
	delete(config, "no_fetch_executables")
	if err := s.writeWithMaxModels(path, config); err != nil {
		return err
	}
	return tuneEmbedder(SavedOptionsPath(s.paths))
}

// tuneEmbedder lets GAIA's embedding model use the GPU, and take a whole chunk of text in one batch.
func tuneEmbedder(path string) error {
	model := modelid.EmbedderID
	models, err := readObject(path)
	if err != nil {
		return unavailable("%w", err).Fix("correct the file, or move it away to get the defaults")
	}
	var options jsonObject
	if json.Unmarshal(models[model], &options) != nil || options == nil {
		options = jsonObject{}
	}
	if options.text("llamacpp_backend") == "cpu" && runtime.GOOS != "darwin" { // elsewhere an earlier GAIA set that
		delete(options, "llamacpp_backend")
	}
	args := options.text("llamacpp_args")
	if !strings.Contains(" "+args, " -ub") && !strings.Contains(args, "--ubatch") {
		options.set("llamacpp_args", strings.TrimSpace(args+" --ubatch-size 2048"))
	}
	models.set(model, options)
	return writeObject(path, models)
}

// ContextSize is the context, in tokens, that GAIA assumes where no model is named.
func ContextSize(config settings.Config) (int, error) {
	size := modelid.UsualWindow
	if config.DefaultDevice == "npu" {
		size = hardware.LeastWindow
	}
	return envvar.Int("GAIA_CTX_SIZE", size, 1)
}

// requestBudget is how many seconds the server allows a request: enough to read a full context slowly.
func requestBudget(config settings.Config) (int, error) {
	size, err := ContextSize(config)
	if err != nil {
		return 0, err
	}
	return envvar.Int("GAIA_LEMONADE_REQUEST_BUDGET", min(max(size/32, 900), 3600), 1)
}

// SavedOptionsPath is the file in which GAIA's own Lemonade keeps each model's options.
func SavedOptionsPath(paths home.Paths) string {
	return filepath.Join(paths.Lemonade, "config", "recipe_options.json")
}
