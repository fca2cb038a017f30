package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"gaiad/internal/home"
	"gaiad/internal/spelling"
	"gaiad/internal/textfile"
)

// maxIgnored bounds what is said of one file.
const maxIgnored = 10

// IgnoredKey is a key that has no effect, though its writer probably meant it to.
type IgnoredKey struct{ Path, Key, Advice string }

// IgnoredKeys finds every unknown key of gaiad.toml. GAIA's files have many keys that gaiad does not know,
// so in those it finds only the ones that resemble a setting. A file that cannot be read has none.
func IgnoredKeys(paths home.Paths) (ignored []IgnoredKey) {
	all := files()
	for _, file := range all {
		path := file.path(paths)
		ours := path == paths.Settings()
		var found []IgnoredKey
		for _, key := range keysIn(path, ours) {
			if len(found) == maxIgnored {
				break
			}
			if file.has(key) || (ours && strings.EqualFold(key, "format")) {
				continue
			}
			if advice := adviceOn(paths, all, path, key); advice != "" {
				found = append(found, IgnoredKey{path, key, advice})
			} else if ours {
				found = append(found, IgnoredKey{path, key, "remove it; `gaiad config show` lists the settings"})
			}
		}
		ignored = append(ignored, found...)
	}
	return ignored
}

func keysIn(path string, isTOML bool) []string {
	var document map[string]any
	text, _ := textfile.Read(path)
	if isTOML {
		document, _ = textfile.DecodeTOML(path, text)
	} else {
		_ = textfile.ParseJSON(path, text, &document)
	}
	return slices.Sorted(maps.Keys(document))
}

// has ignores case, as both decoders do.
func (f file) has(key string) bool {
	return slices.ContainsFunc(f.fields, func(known field) bool { return strings.EqualFold(known.key(), key) })
}

func adviceOn(paths home.Paths, all []file, path, key string) string {
	for _, file := range all {
		for _, known := range file.fields {
			if !spelling.Resembles(key, known.key()) {
				continue
			}
			if file.path(paths) != path {
				return fmt.Sprintf("%s belongs in %s, where `gaiad config set` puts it", known.key(), file.path(paths))
			}
			return spelling.Suggest(key, []string{known.key()})
		}
	}
	return ""
}
