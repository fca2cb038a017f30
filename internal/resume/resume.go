// Package resume passes the list of running agents from one daemon to the next.
package resume

import (
	"gaiad/internal/home"
	"gaiad/internal/safefile"
	"gaiad/internal/statefile"
)

var file = statefile.File[note]{Name: "resume.json", Format: 1}

type note struct {
	Format int               `json:"format"`
	Agents map[string]string `json:"agents"`
}

// Save records the mode of each agent, by id.
func Save(paths home.Paths, modes map[string]string) error {
	return file.Save(paths, note{file.Format, modes})
}

// Take returns what Save recorded, and deletes the record.
func Take(paths home.Paths) (modes map[string]string, err error) {
	saved, err := file.Recover(paths)
	if err != nil {
		return nil, err
	}
	return saved.Agents, safefile.Remove(file.Path(paths))
}
