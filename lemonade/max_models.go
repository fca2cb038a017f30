package lemonade

import (
	"encoding/json"
	"strconv"

	"gaiad/internal/safefile"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
)

const maxModelsKey = "max_loaded_models"

// maxModelsFile exists while gaiad's setting is in force in Lemonade's config.json.
var maxModelsFile = statefile.File[replacedMax]{Name: "gaiad-max-models.json", Format: 1}

type replacedMax struct {
	Format  int             `json:"format"`
	Earlier json.RawMessage `json:"earlier,omitempty"` // nil if there was none
	Written int             `json:"written"`
}

// writeWithMaxModels saves Lemonade's config with the max_loaded_models of gaiad's settings, or at 0 with the one that this replaced.
func (s *Server) writeWithMaxModels(path string, config jsonObject) error {
	saved, unreadable := settings.Load(s.paths.Settings())
	replaced, inForce, _ := maxModelsFile.Find(s.paths)
	holds := func(count int) bool { return string(config[maxModelsKey]) == strconv.Itoa(count) }
	switch wanted := saved.MaxLoadedModels; {
	case unreadable != nil: // which is reported as a problem of its own
		return writeObject(path, config)
	case wanted > 0:
		if !inForce && !holds(wanted) { // the same number is one that an earlier release wrote
			replaced.Earlier = config[maxModelsKey]
		}
		if replaced.Written != wanted {
			if err := maxModelsFile.Save(s.paths, replacedMax{maxModelsFile.Format, replaced.Earlier, wanted}); err != nil {
				return err
			}
		}
		config.set(maxModelsKey, wanted)
		return writeObject(path, config)
	case inForce && holds(replaced.Written): // any other is the user's own
		delete(config, maxModelsKey)
		if replaced.Earlier != nil {
			config[maxModelsKey] = replaced.Earlier
		}
	}
	if err := writeObject(path, config); err != nil {
		return err
	}
	return safefile.Remove(maxModelsFile.Path(s.paths))
}
