package gaiapkg

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func emptyHome(t *testing.T) (paths home.Paths, site string) {
	for _, name := range []string{"PATH", "PYTHONPATH", "VIRTUAL_ENV", "GAIA_PYTHON", "GAIA_SOURCE_DIR"} {
		t.Setenv(name, "")
	}
	root := filepath.Join(t.TempDir(), "a [home]")
	return home.Paths{Root: root, Host: root}, filepath.Join(root, "venv", "lib", "python3.12", "site-packages")
}

func TestFind(t *testing.T) {
	t.Run("no GAIA", func(t *testing.T) {
		paths, site := emptyHome(t)
		testkit.WriteFile(t, filepath.Join(site, "gaia", "version.py"), `__version__ = "1.0"`)
		testkit.Equal(t, "another package of that name", Find(paths), Package{})
	})
	t.Run("the home's environment", func(t *testing.T) {
		paths, site := emptyHome(t)
		digest := strings.Repeat("ab", 32)
		testkit.WriteGAIA(t, site, "0.26.0rc3", "2026.45.3", digest)
		found := Find(paths)
		testkit.Equal(t, "package", found, Package{filepath.Join(site, "gaia"), "0.26.0", "2026.45.3", "2026.45.3"})
		testkit.Equal(t, "digest", found.Digests()["lemonade-embeddable-2026.45.3-macos-arm64.tar.gz"], digest)
		testkit.Equal(t, "checkout", found.Checkout(), "")
	})
	t.Run("an editable install without digests", func(t *testing.T) {
		paths, site := emptyHome(t)
		checkout := t.TempDir()
		testkit.WriteGAIA(t, filepath.Join(checkout, "src"), "0.23.0", "11.5.0", "")
		testkit.WriteFile(t, filepath.Join(site, "__editable__.amd_gaia-0.23.0.pth"), filepath.Join(checkout, "src")+"\r\n")
		testkit.Equal(t, "checkout", Find(paths).Checkout(), checkout)
		testkit.Equal(t, "digests", len(Find(paths).Digests()), 0)
	})
	t.Run("the active environment comes first", func(t *testing.T) {
		paths, site := emptyHome(t)
		testkit.WriteGAIA(t, site, "0.25.4", "2026.44.1", "")
		active := t.TempDir()
		testkit.WriteGAIA(t, filepath.Join(active, "Lib", "site-packages"), "0.27.0", "2026.44.1", "")
		t.Setenv("VIRTUAL_ENV", active)
		testkit.Equal(t, "version", Find(paths).Version, "0.27.0")
	})
}

func TestRelease(t *testing.T) {
	paths, site := emptyHome(t)
	release := func() string {
		found, err := Release(paths)
		testkit.Check(t, err)
		return found
	}
	testkit.Equal(t, "with no GAIA", release(), "0.25.4")
	testkit.WriteGAIA(t, site, "0.23.0", "11.5.0", "")
	testkit.Equal(t, "with GAIA", release(), "0.23.0")
	testkit.WriteFile(t, paths.Settings(), `gaia_version = "0.26.1"`)
	testkit.Equal(t, "with the setting", release(), "0.26.1")
}

func TestSupported(t *testing.T) {
	for release, want := range map[string]bool{"0.22.9": false, "0.23.0": true, "0.27.0": true, "0.27.12": true, "0.28.0": false} {
		testkit.Equal(t, release, Package{Version: release}.Supported(), want)
	}
}
