package lemonade

import (
	"fmt"
	"path/filepath"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestSavedChoice(t *testing.T) {
	dir := t.TempDir()
	paths := home.Paths{Host: dir, Config: testkit.WriteFile(t, filepath.Join(dir, "config.json"), `{"profile": "chat"}`)}
	testkit.WriteFile(t, choiceFile.Path(paths), `{"format": 1, "base_url": "http://studio:1/v1", "api_key_stored": true}`)
	address, keyStored := Forgotten(paths)
	testkit.Equal(t, "format 1", fmt.Sprint(address, keyStored), "http://studio:1/v1true")
}
