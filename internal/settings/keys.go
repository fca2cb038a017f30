package settings

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/home"
	"gaiad/internal/plain"
	"gaiad/internal/safefile"
)

// Entry is a setting and its value.
type Entry struct {
	Key     string `json:"key"`
	Value   any    `json:"value"` // a string, bool, int or []string; nil for an unset string
	Default any    `json:"default"`
	File    string `json:"file"`
	Help    string `json:"help"`
}

// Changes maps keys to new values. A nil value returns a setting to its default.
type Changes map[string]any

// file is one of the files that hold settings.
type file struct {
	path   func(home.Paths) string
	fields []field
	parse  func(path string, text []byte) (any, error)
	edit   func(text []byte, key string, value any) ([]byte, error)
}

func fileOf[T any](
	path func(home.Paths) string, parse func(string, []byte) (T, error), edit func([]byte, string, any) ([]byte, error),
) file {
	return file{path, fieldsOf(reflect.TypeFor[T]()), func(path string, text []byte) (any, error) { return parse(path, text) }, edit}
}

func files() []file {
	return []file{
		fileOf(func(paths home.Paths) string { return paths.Config }, parseChoices, editJSON),
		fileOf(PolicyPath, parsePolicy, editJSON),
		fileOf(home.Paths.Settings, parseSettings, editTOML),
	}
}

// Keys lists the name of every setting.
func Keys() (keys []string) {
	for _, file := range files() {
		for _, field := range file.fields {
			keys = append(keys, field.key())
		}
	}
	return keys
}

func find(key string) (file, field, error) {
	for _, file := range files() {
		if i := slices.IndexFunc(file.fields, func(f field) bool { return f.key() == key }); i >= 0 {
			return file, file.fields[i], nil
		}
	}
	return file{}, field{}, fmt.Errorf("unknown key %q; the keys are %s", plain.Cut(key, 80), strings.Join(Keys(), ", "))
}

// List returns every setting, file by file.
func List(paths home.Paths) (entries []Entry, err error) {
	for _, file := range files() {
		loaded, err := load(file.path(paths), file.parse)
		if err != nil {
			return nil, err
		}
		for _, field := range file.fields {
			entries = append(entries, file.entry(paths, field, loaded))
		}
	}
	return entries, nil
}

// Get returns one setting. It reads only the file that holds it.
func Get(paths home.Paths, key string) (Entry, error) {
	file, field, err := find(key)
	if err != nil {
		return Entry{}, err
	}
	loaded, err := load(file.path(paths), file.parse)
	if err != nil {
		return Entry{}, err
	}
	return file.entry(paths, field, loaded), nil
}

func (f file) entry(paths home.Paths, field field, loaded any) Entry {
	shown := func(value any) any {
		if list, isList := value.([]string); isList {
			return append([]string{}, list...)
		} else if value == "" {
			return nil
		}
		return value
	}
	defaults, _ := f.parse("", nil) // no file is never an error
	return Entry{field.key(), shown(field.in(loaded)), shown(field.in(defaults)), f.path(paths), field.Tag.Get("help")}
}

// Parse turns what a person typed into a value for Set. No text at all means the default.
func Parse(key, text string) (any, error) {
	_, field, err := find(key)
	text = strings.TrimSpace(text)
	if err != nil || text == "" {
		return nil, err
	}
	value, err := field.parse(text)
	if err != nil {
		return nil, err
	}
	return field.check(value)
}

// Set saves one setting. The value has the type of the setting's field, or is nil for the default.
func Set(paths home.Paths, key string, value any) error { return Save(paths, Changes{key: value}) }

// Save makes changes to one file, all or none, and keeps everything else that is in it.
// A file that would be unusable afterwards is left as it is.
func Save(paths home.Paths, changes Changes) error {
	var target file
	checked := Changes{}
	for key, value := range changes {
		file, field, err := find(key)
		if err == nil && value != nil {
			value, err = field.check(value)
		}
		if err == nil && target.path != nil && target.path(paths) != file.path(paths) {
			err = errors.New("settings that are saved together must be in one file")
		}
		if err != nil {
			return err
		}
		target, checked[key] = file, value
	}
	if len(checked) == 0 {
		return nil
	}
	return target.save(target.path(paths), checked)
}

func (f file) save(path string, changes Changes) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	lock, err := filelock.Wait(context.Background(), path+".lock", 30*time.Second)
	if err != nil {
		return err
	}
	defer lock.Release()
	text, err := read(path)
	if err != nil {
		return err
	}
	// A wrong value is forgiven if the change replaces it. Other faults are told with their place in the file as it stands.
	_, faulty := f.parse(path, text)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if err == nil {
			text, err = f.edit(text, key, changes[key])
		}
	}
	if err == nil {
		_, err = f.parse(path, text)
	}
	switch {
	case err == nil:
		return safefile.Write(path, text)
	case faulty != nil:
		return unusable(faulty)
	}
	return err
}
