package lemonade

import (
	"cmp"
	"fmt"
	"slices"

	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/internal/version"
)

// Who chose the wanted version. These are the values of wanted_by in the status.
const (
	byUser  = "lemonade_version"
	byGAIA  = "gaia"
	byGaiad = "gaiad"
)

// wanted is the release that a home should run.
type wanted struct {
	version string
	by      string
	digests map[string]string // the installed GAIA's, by the archive's name
}

// wantedBy is the user's choice, else the pin of a GAIA that embeds Lemonade, else ours.
func wantedBy(paths home.Paths, gaia gaiaPin) wanted {
	chosen, _ := settings.Load(paths.Settings()) // a faulty file is reported as a problem of its own
	switch {
	case chosen.LemonadeVersion != "":
		return wanted{chosen.LemonadeVersion, byUser, gaia.digests}
	case len(gaia.digests) > 0:
		return wanted{gaia.version, byGAIA, gaia.digests}
	}
	return wanted{version: pins[0].version, by: byGaiad}
}

type gaiaPin struct {
	version string
	digests map[string]string
}

func readGAIAPin(paths home.Paths) gaiaPin {
	installed := gaiapkg.Find(paths)
	return gaiaPin{installed.Lemonade, installed.Digests()}
}

// digestOf is the SHA-256 of a release's archive for this machine, or "" if nobody gives one.
func (w wanted) digestOf(release string) string {
	return cmp.Or(pinnedDigest(release, thisPlatform), w.digests[assetName(release, thisPlatform)])
}

// needsDownload is false for a home with no Lemonade, which is init's to set up. It is also false
// where only gaiad's own pin is missing and a newer version is there, which someone must have chosen.
func (w wanted) needsDownload(installed []string) bool {
	if len(installed) == 0 || slices.Contains(installed, w.version) {
		return false
	}
	return w.by != byGaiad || version.Compare(installed[0], w.version) < 0
}

func (w wanted) String() string {
	return fmt.Sprintf("Lemonade %s, which %s", w.version, map[string]string{
		byUser: "lemonade_version names", byGAIA: "the installed GAIA pins", byGaiad: "gaiad pins",
	}[w.by])
}
