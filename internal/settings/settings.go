// Package settings reads gaiad.toml, which is ours, and config.json, which is GAIA's.
// Both are read afresh at each use, so an edit needs no restart. A missing file means the defaults.
package settings

import (
	"errors"
	"fmt"
	"io/fs"

	"gaiad/internal/textfile"
)

// format is the version of gaiad.toml that this release writes, and the newest that it reads.
const format = 1

// Settings is gaiad.toml.
type Settings struct {
	Format    int `toml:"format"`
	MaxAgents int `toml:"max_agents"`
}

// Defaults are the settings of a home without a gaiad.toml.
func Defaults() Settings {
	return Settings{Format: format, MaxAgents: 8}
}

// Load reads gaiad.toml.
func Load(path string) (Settings, error) {
	loaded := Defaults()
	err := textfile.ReadTOML(path, &loaded)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Settings{}, unusable(err)
	}
	if err := loaded.validate(); err != nil {
		return Settings{}, unusable(fmt.Errorf("%s: %w", path, err))
	}
	return loaded, nil
}

func (s Settings) validate() error {
	switch {
	case s.Format > format:
		return fmt.Errorf("format %d is from a newer gaiad, and this one reads up to %d", s.Format, format)
	case s.MaxAgents < 1 || s.MaxAgents > 256:
		return fmt.Errorf("max_agents must be from 1 to 256, found %d", s.MaxAgents)
	}
	return nil
}

func unusable(err error) error {
	return fmt.Errorf("%w; correct the file, or move it away to get the defaults", err)
}
