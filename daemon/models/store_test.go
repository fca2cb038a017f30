package models

import (
	"fmt"
	"path/filepath"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestAMovedStoreOfFormat1Opens(t *testing.T) {
	state, err := storeFile.Load(home.Paths{Host: filepath.Join("testdata", "format-1")})
	testkit.Check(t, err)
	left := state.Left["mine"]
	testkit.Equal(t, "the state", fmt.Sprintln(state.Folder, state.Original, state.Moving, left.Store, string(left.Entry)),
		`/mnt/big/models auto true /home/me/.cache/huggingface/hub {"recipe":"llamacpp"}`+"\n")
}
