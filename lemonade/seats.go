package lemonade

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"gaiad/internal/home"
	"gaiad/internal/safefile"
)

const seatFlag = "--slot-save-path"

// ownSeatFlag also matches the flag of a home that has since been moved.
var ownSeatFlag = regexp.MustCompile(` ?` + seatFlag + ` "[^"]*/gaiad-seats"`)

// SeatFolder is where llama-server saves a seat, and finds one to restore. No model loads without it, so it lies beside
// the config that names it.
func SeatFolder(paths home.Paths) string {
	return filepath.Join(paths.Lemonade, "config", "gaiad-seats")
}

// RepairSeatFolder makes that folder again if someone has deleted it under a running server.
func RepairSeatFolder(paths home.Paths) {
	_ = makeSeatFolder(paths) // the load says what is wrong
}

func makeSeatFolder(paths home.Paths) error {
	err := safefile.Mkdir(SeatFolder(paths))
	if err == nil {
		OpenSeatFolder(paths, false)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// OpenSeatFolder makes the folder writable, or read-only. Anyone can ask llama-server to save a seat, and so could fill the disk.
func OpenSeatFolder(paths home.Paths, open bool) {
	mode := fs.FileMode(0o500)
	if open || runtime.GOOS == "windows" { // where read-only would keep nobody out
		mode = 0o700
	}
	_ = os.Chmod(SeatFolder(paths), mode) // a folder that is missing or stays closed shows in its use
}

// nameSeatFolder gives every llama-server the folder, or none if that is empty, and reports whether that changed anything.
// Among a model's own options, the flag would be lost whenever GAIA loads it.
func nameSeatFolder(config jsonObject, folder string) (changed bool) {
	var llamacpp jsonObject
	if json.Unmarshal(config["llamacpp"], &llamacpp) != nil || llamacpp == nil {
		llamacpp = jsonObject{}
	}
	args := ownSeatFlag.ReplaceAllString(llamacpp.text("args"), "")
	if folder != "" && !strings.Contains(args, seatFlag) && !strings.Contains(folder, `"`) {
		args += " " + seatFlag + ` "` + filepath.ToSlash(folder) + `"`
	}
	args = strings.TrimSpace(args)
	if args == llamacpp.text("args") {
		return false
	}
	llamacpp.set("args", args)
	config.set("llamacpp", llamacpp)
	return true
}

// TakeBackSeatFolder removes the folder from Lemonade's config, and then from the disk, unless a running server still needs it.
func TakeBackSeatFolder(paths home.Paths) error {
	if _, err := os.Stat(SeatFolder(paths)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	path := filepath.Join(paths.Lemonade, "config", "config.json")
	config, err := readObject(path)
	if err == nil && nameSeatFolder(config, "") {
		err = writeObject(path, config)
	}
	if _, stopped := Own(paths); err != nil || stopped == nil {
		return err
	}
	OpenSeatFolder(paths, true)
	return os.RemoveAll(SeatFolder(paths))
}
