package hub

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/textfile"
	"gaiad/internal/version"
	"gaiad/sidecars/internal/installed"
)

// manifest is the hub's account of every version of one package.
type manifest struct {
	Language     string `json:"language"`
	SecurityTier string `json:"security_tier"`
	Author       string `json:"author"`
	Latest       string `json:"latest_version"`
	Floor        string `json:"min_gaia_version"` // of the latest version only
	Deprecated   bool   `json:"deprecated"`
	Deprecation  string `json:"deprecation_message"`
	Requirements struct {
		Platforms []string        `json:"platforms"`
		DiskGB    *float64        `json:"min_disk_gb"`
		MemoryGB  float64         `json:"min_memory_gb"`
		GPUGB     float64         `json:"gpu_vram_gb"`
		NPU       json.RawMessage `json:"npu"` // a bool or a word
	} `json:"requirements"`
	Versions    map[string]published `json:"versions"`
	Prereleases map[string]published `json:"next_versions"` // installed only by name
}

type published struct {
	Publisher  string     `json:"publisher"`
	Deprecated bool       `json:"deprecated"`
	Floor      string     `json:"min_gaia_version"`
	Artifact   artifact   `json:"artifact"`
	Artifacts  []artifact `json:"artifacts"`
}

type artifact struct {
	Filename string `json:"filename"`
	Path     string `json:"path"`
	Size     int64  `json:"size_bytes"`
	SHA256   string `json:"sha256"`
}

func (a artifact) name() string { return cmp.Or(a.Filename, path.Base(a.Path)) }

func (a artifact) isWheelLike() bool { return hasSuffix(a.name(), ".whl", ".tar.gz", ".tgz") }

func hasSuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) })
}

func parseManifest(text []byte) (m manifest, err error) {
	err = textfile.ParseJSON("manifest.json", text, &m)
	if err == nil && len(m.Versions) == 0 {
		err = errors.New("it lists no versions")
	}
	return m, err
}

func (m manifest) publisher() string {
	return cmp.Or(m.Author, m.Versions[m.Latest].Publisher, "an unnamed publisher")
}

func (m manifest) find(number string) (published, bool) {
	entry, found := m.Versions[number]
	if !found {
		entry, found = m.Prereleases[number]
	}
	if number == m.Latest {
		entry.Floor = cmp.Or(entry.Floor, m.Floor)
	}
	return entry, found
}

// choose returns the version to install, and fails only if that needs a newer GAIA than core.
func (m manifest) choose(requested, core string) (string, error) {
	floorOf := func(number string) string {
		entry, _ := m.find(number)
		return entry.Floor
	}
	if requested == "" {
		numbers := newestFirst(m.Versions)
		requested = cmp.Or(highestInstallable(numbers, floorOf, core), numbers[0])
	}
	return requested, checkFloor(requested, floorOf(requested), core)
}

func newestFirst[T any](versions map[string]T) []string {
	return slices.SortedFunc(maps.Keys(versions), func(a, b string) int { return cmp.Or(version.Compare(b, a), cmp.Compare(b, a)) })
}

func highestInstallable(newestFirst []string, floorOf func(string) string, core string) string {
	for _, number := range newestFirst {
		if checkFloor(number, floorOf(number), core) == nil {
			return number
		}
	}
	return ""
}

var (
	fullSemVer  = regexp.MustCompile(`^\d+\.\d+\.\d+($|[-+])`)
	errBadFloor = errors.New("which is not a full version such as 0.25.0")
)

func checkFloor(number, floor, core string) error {
	switch {
	case floor == "":
		return nil
	case !version.Valid(floor) || !fullSemVer.MatchString(floor):
		return fmt.Errorf("version %.40s has the min_gaia_version %.40q, %w", number, floor, errBadFloor)
	case version.Compare(core, floor) < 0:
		return fmt.Errorf("version %.40s needs GAIA %s or newer, and gaiad stands for GAIA %s", number, floor, core)
	}
	return nil
}

// release picks what a platform downloads of one version.
func (m manifest) release(s server, id, number, platform string) (release, error) {
	entry, found := m.find(number)
	if !found {
		return release{}, fault.Errorf("version %.40q is not published", number).
			Fix("choose one of %s", plain.Cut(strings.Join(newestFirst(m.Versions), ", "), 300))
	}
	chosen, kind, found := entry.artifactFor(m.Language, platform)
	if !found || !m.allows(platform) {
		return release{}, noBuild(number, platform, m.platformsOf(entry))
	}
	if chosen.Path == "" ||
		slices.Contains(strings.FieldsFunc(chosen.Path, func(char rune) bool { return char == '/' || char == '\\' }), "..") {
		return release{}, fmt.Errorf("the manifest's artifact path %.80q is empty or leaves the hub", chosen.Path)
	}
	r := release{
		version: number, language: cmp.Or(m.Language, "python"), kind: kind, filename: chosen.name(),
		sha256: strings.ToLower(chosen.SHA256), size: chosen.Size, disk: 3 * chosen.Size, warnings: m.warnings(entry),
		source: s.source(chosen.Path, artifactIdle), description: s.source(path.Join("agents", id, number, descriptionName), documentIdle),
	}
	if gb := m.Requirements.DiskGB; gb != nil {
		r.disk = int64(min(*gb, 1<<30) * (1 << 30))
	}
	if kind == installed.KindBinary {
		r.executable = strings.Replace(r.filename, "-"+platform, "", 1)
	}
	return r, r.validate()
}

func (p published) artifactFor(language, platform string) (chosen artifact, kind string, found bool) {
	if language == "cpp" {
		return p.Artifact, installed.KindArchive, true
	}
	all := p.Artifacts
	if len(all) == 0 {
		all = []artifact{p.Artifact}
	}
	if binaries := slices.DeleteFunc(slices.Clone(all), artifact.isWheelLike); len(binaries) > 0 {
		i := slices.IndexFunc(binaries, func(a artifact) bool { return hasSuffix(a.name(), platform, platform+".exe") })
		return binaries[max(i, 0)], installed.KindBinary, i >= 0
	}
	chosen = all[max(0, slices.IndexFunc(all, func(a artifact) bool { return hasSuffix(a.name(), ".whl") }))]
	if language != "" && language != "python" && !hasSuffix(chosen.name(), ".whl") {
		return chosen, installed.KindArchive, true
	}
	return chosen, installed.KindWheel, true
}

// allows reads requirements.platforms, which says win where file names say win32.
func (m manifest) allows(platform string) bool {
	listed := m.Requirements.Platforms
	return len(listed) == 0 || slices.Contains(listed, platform) || slices.Contains(listed, strings.Replace(platform, "win32-", "win-", 1))
}

// platformsOf lists the platforms that a version can be installed on.
func (m manifest) platformsOf(entry published) []string {
	return slices.DeleteFunc(slices.Clone(platforms), func(platform string) bool {
		_, _, found := entry.artifactFor(m.Language, platform)
		return !found || !m.allows(platform)
	})
}

// warnings complete the sentence "<id> <version> ...".
func (m manifest) warnings(entry published) (warnings []string) {
	if m.Deprecated || entry.Deprecated {
		warnings = append(warnings, strings.TrimSuffix("is deprecated: "+m.Deprecation, ": "))
	}
	needs := m.Requirements
	if memory, _, err := proc.AvailableMemory(); err == nil && float64(memory) < needs.MemoryGB*1e9 {
		warnings = append(warnings, fmt.Sprintf("asks for %g GB of memory, and this machine has %s", needs.MemoryGB, plain.Bytes(memory)))
	}
	if needs.GPUGB > 0 {
		warnings = append(warnings, fmt.Sprintf("works well only with %g GB of graphics memory", needs.GPUGB))
	}
	if npu := string(needs.NPU); npu == "true" || npu == `"required"` {
		warnings = append(warnings, "works well only with an NPU")
	}
	return warnings
}
