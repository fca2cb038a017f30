package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// nfpm is run by version, which keeps its many dependencies out of go.mod.
const nfpm = "github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0"

const description = `daemon of AMD GAIA
gaiad takes the place of GAIA's Python daemon. It runs the model server and
the agents, queues requests for the model, and relays them to GAIA's apps.
Each user starts it at login with "gaiad service install".`

// nfpmConfig is nfpm's YAML, written as JSON. There are no install scripts: the service is each user's choice.
type nfpmConfig struct {
	Name            string            `json:"name"`
	Arch            string            `json:"arch"`
	Version         string            `json:"version"`
	Section         string            `json:"section"`
	Priority        string            `json:"priority"`
	Maintainer      string            `json:"maintainer"`
	Description     string            `json:"description"`
	License         string            `json:"license"`
	Recommends      []string          `json:"recommends"`
	Date            time.Time         `json:"mtime"`
	DisableGlobbing bool              `json:"disable_globbing"`
	RPM             map[string]string `json:"rpm"`
	Contents        []nfpmFile        `json:"contents"`
}

type nfpmFile struct {
	Source      string `json:"src,omitempty"`
	Destination string `json:"dst"`
	Type        string `json:"type,omitempty"`
	Info        struct {
		Mode fs.FileMode `json:"mode"`
		Date time.Time   `json:"mtime"`
	} `json:"file_info"`
}

const docFolder = "/usr/share/doc/gaiad"

// placeOf says where a package of a format, deb or rpm, installs a member. Empty means nowhere.
func placeOf(name, format string) string {
	switch {
	case name == "gaiad":
		return "/usr/bin/gaiad"
	case strings.HasPrefix(name, "man/"):
		return "/usr/share/" + name + ".gz"
	case name == "completions/gaiad.bash":
		return "/usr/share/bash-completion/completions/gaiad"
	case name == "completions/gaiad.fish":
		return "/usr/share/fish/vendor_completions.d/gaiad.fish"
	case name == "completions/_gaiad" && format == "deb":
		return "/usr/share/zsh/vendor-completions/_gaiad"
	case name == "completions/_gaiad":
		return "/usr/share/zsh/site-functions/_gaiad"
	case strings.HasPrefix(name, "completions/"):
		return ""
	case name == "LICENSE" && format == "deb":
		return docFolder + "/copyright"
	}
	return docFolder + "/" + name
}

// writePackages returns the paths of the .deb and the .rpm.
func (r release) writePackages(ctx context.Context, arch string, members []member) (packages []string, err error) {
	for _, format := range []string{"deb", "rpm"} {
		config, err := r.stage(format, arch, members)
		if err != nil {
			return nil, err
		}
		target := filepath.Join(r.out, fmt.Sprintf("gaiad_%s_linux_%s.%s", r.version, arch, format))
		if _, err := r.goTool(ctx, nil, "run", nfpm, "package", "--config", config, "--packager", format, "--target", target); err != nil {
			return nil, err
		}
		packages = append(packages, target)
	}
	return packages, nil
}

// stage writes a package's files and nfpm's description of it, and returns the path of that.
func (r release) stage(format, arch string, members []member) (string, error) {
	dir, err := os.MkdirTemp(r.work, format)
	if err != nil {
		return "", err
	}
	config := nfpmConfig{
		Name: "gaiad", Arch: arch, Version: r.version, Section: "utils", Priority: "optional",
		Maintainer: "The gaiad authors", Description: description, License: "MIT", Recommends: []string{"ca-certificates"},
		Date: r.date, DisableGlobbing: true, RPM: map[string]string{"buildhost": "localhost"},
	}
	add := func(file nfpmFile, mode fs.FileMode) {
		file.Info.Mode, file.Info.Date = mode, r.date
		config.Contents = append(config.Contents, file)
	}
	for _, folder := range []string{docFolder, docFolder + "/docs"} { // rpm removes only the folders that it lists
		add(nfpmFile{Destination: folder, Type: "dir"}, 0o755)
	}
	for i, m := range members {
		file := nfpmFile{Source: filepath.Join(dir, strconv.Itoa(i)), Destination: placeOf(m.name, format)}
		if file.Destination == "" {
			continue
		}
		if path.Ext(file.Destination) == ".gz" {
			m.content = gzipped(m.content)
		}
		add(file, m.mode())
		err = errors.Join(err, os.WriteFile(file.Source, m.content, 0o600))
	}
	text, _ := json.Marshal(config)
	written := filepath.Join(dir, "nfpm.json")
	return written, errors.Join(err, os.WriteFile(written, text, 0o600))
}

func gzipped(content []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	_, _ = w.Write(content) // a buffer cannot fail
	_ = w.Close()
	return packed.Bytes()
}
