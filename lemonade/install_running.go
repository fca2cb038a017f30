package lemonade

import (
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
	"gaiad/internal/textfile"
)

// recordedServer reports whether the process that state.json names is alive, and its version.
func recordedServer(paths home.Paths) (release string, alive bool) {
	var state struct {
		PID     int    `json:"pid"`
		Version string `json:"version"`
	}
	if textfile.ReadJSON(modelserver.StatePath(paths), &state) != nil {
		return "", false
	}
	_, err := proc.Find(state.PID)
	return state.Version, err == nil
}
