package statefile

import (
	"slices"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/remedy"
	"gaiad/internal/safefile"
)

// choices are the files that hold what a person has chosen, and that would otherwise read as empty once lost.
var choices = []string{"gaiad-openai-keys.json", "gaiad-models.json", "gaiad-openai-kept.json", "gaiad-servers.json", "gaiad.toml"}

// rosterFile names those of them that a daemon has seen.
var rosterFile = File[roster]{Name: "gaiad-files.json", Format: 1}

type roster struct {
	Format int      `json:"format"`
	Seen   []string `json:"seen"`
}

// NoteChoices records which files of choices there are, so that LostChoices can miss them.
func NoteChoices(paths home.Paths) error {
	saved, _ := rosterFile.Load(paths) // a damaged one is begun again
	seen := slices.Clone(saved.Seen)
	for _, name := range choices {
		if !slices.Contains(seen, name) && safefile.MayExist(paths.InHost(name)) {
			seen = append(seen, name)
		}
	}
	if len(seen) == len(saved.Seen) {
		return nil
	}
	return rosterFile.Save(paths, roster{rosterFile.Format, seen})
}

// LostChoices names the files of choices that are gone, other than by our own advice to move one aside.
func LostChoices(paths home.Paths) error {
	saved, _ := rosterFile.Load(paths)
	lost := slices.DeleteFunc(saved.Seen, func(name string) bool {
		return !slices.Contains(choices, name) || safefile.MayExist(paths.InHost(name)) ||
			safefile.MayExist(paths.InHost(name+remedy.AsideSuffix))
	})
	if len(lost) == 0 {
		return nil
	}
	return fault.Errorf("keys, aliases or settings are gone from %s, which no longer has %s", paths.Host, strings.Join(lost, " or ")).
		Fix("restore them from a backup, or accept the loss with `%s`", remedy.MoveAside(rosterFile.Path(paths)))
}
