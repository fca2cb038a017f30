package testkit

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// WriteGAIA writes the two source files from which gaiad learns of a GAIA release, below an import
// folder. With a digest, the release embeds Lemonade, and has that digest for every archive.
func WriteGAIA(t testing.TB, site, release, lemonade, digest string) {
	t.Helper()
	if digest != "" {
		var table strings.Builder
		for _, platform := range []string{"windows-x64.zip", "ubuntu-x64.tar.gz", "ubuntu-arm64.tar.gz", "macos-arm64.tar.gz"} {
			fmt.Fprintf(&table, "    \"lemonade-embeddable-%s-%s\": %q,\n", lemonade, platform, digest)
		}
		WriteFile(t, filepath.Join(site, "gaia", "llm", "lemonade_embedded.py"), "EMBEDDABLE_SHA256 = {\n"+table.String()+"}\n")
	}
	WriteFile(t, filepath.Join(site, "gaia", "version.py"),
		fmt.Sprintf("__version__ = %q\n\nLEMONADE_VERSION = %q\nLEMONADE_MIN_VERSION = %[2]q\n", release, lemonade))
}
