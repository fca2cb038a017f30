package lemonade

import (
	"encoding/json"
	"path/filepath"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
)

// The sources of a custom model whose files are there already.
const (
	InPlace = "local_path"   // its checkpoints are absolute paths
	InStore = "local_upload" // they are relative to the store
)

// CustomModel is an entry of Lemonade's user_models.json.
type CustomModel struct {
	Source      string                  `json:"source"`
	Recipe      string                  `json:"recipe"`
	Checkpoints map[string]string       `json:"checkpoints"` // by role
	Labels      []string                `json:"labels"`
	Options     modelserver.LoadOptions `json:"recipe_options,omitzero"`
}

// CustomModels are those entries by name, each as it is in the file.
type CustomModels map[string]json.RawMessage

// Set adds or replaces one.
func (c CustomModels) Set(name string, model CustomModel) { jsonObject(c).set(name, model) }

// EditCustomModels changes the file, which Lemonade reads at its next Reload. Its API would rebuild the catalog for each entry,
// and deletes the folder around a model that it is told to forget.
func EditCustomModels(paths home.Paths, edit func(CustomModels) error) error {
	path := filepath.Join(paths.Lemonade, "config", "user_models.json")
	models, err := readObject(path)
	if err != nil {
		return err
	}
	if err := edit(CustomModels(models)); err != nil {
		return err
	}
	return writeObject(path, models)
}

// ConfiguredStore is models_dir as Lemonade's config has it.
func ConfiguredStore(paths home.Paths) (string, error) {
	config, err := readObject(filepath.Join(paths.Lemonade, "config", "config.json"))
	if folder := config.text("models_dir"); folder != "" {
		return folder, err
	}
	return "auto", err
}
