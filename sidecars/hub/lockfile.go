package hub

import (
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"gaiad/internal/download"
	"gaiad/internal/fault"
	"gaiad/internal/textfile"
	"gaiad/sidecars/internal/installed"
)

// pins is the sidecar's part of a binaries.lock.json, in the words of schema 3.0.
type pins struct {
	Version   string         `json:"componentVersion"`
	BaseURL   string         `json:"baseUrl"`
	Platforms map[string]pin `json:"platforms"`
}

type pin struct {
	Filename   string `json:"filename"`
	Executable string `json:"executable"`
	SHA256     string `json:"sha256"`
	Size       int64  `json:"size"`
}

func readLock(path string) (pins, error) {
	if !filepath.IsAbs(path) {
		return pins{}, fmt.Errorf(`"path" must be an absolute path, found %.200q`, path)
	}
	text, err := textfile.Read(path)
	if err != nil {
		return pins{}, err
	}
	return parseLock(path, text)
}

func parseLock(path string, text []byte) (pins, error) {
	var file struct {
		Components *struct {
			Sidecar pins `json:"sidecar"`
		} `json:"components"`

		// Schema 1.0.
		Version  string         `json:"agentVersion"`
		BaseURL  string         `json:"baseUrl"`
		Binaries map[string]pin `json:"binaries"`
	}
	if err := textfile.ParseJSON(path, text, &file); err != nil {
		return pins{}, err
	}
	found := pins{file.Version, file.BaseURL, file.Binaries}
	if file.Components != nil {
		found = file.Components.Sidecar
	}
	if found.Version == "" || len(found.Platforms) == 0 {
		return found,
			fmt.Errorf(`%s has neither "agentVersion" with "binaries", nor "components.sidecar" with "componentVersion" and "platforms"`, path)
	}
	return found, nil
}

// otherAgent names the agent that the lock is for, if that cannot be id. A lock has no id,
// but GAIA calls its own agents' programs <id>-agent. A spec of the user's may run any program.
func (p pins) otherAgent(id string) string {
	if id != installed.Flagship && id != "email" {
		return ""
	}
	for _, platform := range slices.Sorted(maps.Keys(p.Platforms)) {
		program := strings.TrimSuffix(strings.ToLower(p.Platforms[platform].Executable), ".exe")
		if owner, named := strings.CutSuffix(program, "-agent"); named && installed.ValidID(owner) && owner != id {
			return owner
		}
	}
	return ""
}

func (p pins) release(platform string) (release, error) {
	entry, found := p.Platforms[platform]
	switch {
	case !found:
		return release{}, noBuild(p.Version, platform, slices.Sorted(maps.Keys(p.Platforms)))
	case entry.SHA256 == strings.Repeat("0", 64) || strings.Contains(strings.ToUpper(entry.SHA256), "PENDING"):
		return release{}, fault.Errorf("the lock file has only a placeholder for the SHA-256 of its %s build", platform).
			Fix("use the file from a published release")
	case p.BaseURL == "":
		return release{}, fault.Errorf("the lock file has no baseUrl").Fix("set ASSETS_BASE_URL to where %.80q is", entry.Filename)
	}
	r := release{
		version: p.Version, language: "python", kind: installed.KindBinary, filename: entry.Filename, executable: entry.Executable,
		sha256: strings.ToLower(entry.SHA256), size: entry.Size, disk: entry.Size,
		source: download.Source{
			URL: joinURL(p.BaseURL, entry.Filename), Idle: artifactIdle, Header: http.Header{"Accept": {"application/octet-stream"}},
		},
	}
	return r, r.validate()
}
