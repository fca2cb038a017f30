package preview

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestRuns(t *testing.T) {
	t.Run("format 1 opens, and a run whose supervisor has gone is not running", func(t *testing.T) {
		status, err := Folder{"testdata"}.Status()
		testkit.Check(t, err)
		testkit.Equal(t, "first", status.Runs[0], Run{1, "make test", strings.Repeat("1", 40), true, "observed", 4200, 946684800.25, 946684860.5, "exit status 0"})
		testkit.Equal(t, "second", status.Runs[1].Outcome, "its supervisor was killed")
		testkit.Equal(t, "running", status.Running, false)
	})
	t.Run("a newer or damaged record is refused and kept", func(t *testing.T) {
		for text, want := range map[string]string{`{"format": 2, "runs": {}}`: "newer gaiad", `{"format": 1, "ru`: "repair it"} {
			folder := Folder{t.TempDir()}
			testkit.WriteFile(t, folder.recordFile(), text)
			testkit.ErrorContains(t, folder.Remove(), want)
			testkit.Equal(t, "record", testkit.ReadFile(t, folder.recordFile()), text)
		}
	})
}

func TestEnvironment(t *testing.T) {
	own := t.TempDir()
	inherited := strings.Fields(`PATH=/bin LANG=C HOME=/user USERPROFILE=/user APPDATA=/user LOCALAPPDATA=/user GAIA_HOME=/user
		GAIA_DAEMON_HOME=/user GAIA_CONFIG_DIR=/user GAIA_CONFIG_FILE=/user GAIA_VAULT_FILE=/user gaia_tui_home=/user XDG_DATA_HOME=/user
		DBUS_SESSION_BUS_ADDRESS=/user SSH_AUTH_SOCK=/user LEMONADE_API_KEY=/user GH_TOKEN=/user PYTHON_KEYRING_BACKEND=/user`)
	env := map[string]string{}
	for _, entry := range environment(inherited, own, "mark", Access{URL: "http://127.0.0.1:1", Token: "token"}) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	t.Run("nothing leads to the user", func(t *testing.T) {
		for name, value := range env {
			testkit.Equal(t, name+" is the user's", value == "/user", false)
		}
	})
	t.Run("every path of GAIA is in the preview's home", func(t *testing.T) {
		paths, err := home.ResolveFrom(func(name string) string { return env[name] })
		testkit.Check(t, err)
		for _, path := range []string{paths.Root, paths.State, paths.Host, paths.Lemonade, paths.Config, paths.Vault, paths.Connectors()} {
			testkit.Equal(t, filepath.Base(path)+" is inside", home.Contains(own, path), true)
		}
	})
	t.Run("the developer's tools are still found", func(t *testing.T) {
		testkit.Equal(t, "PATH and LANG", env["PATH"]+" "+env["LANG"], "/bin C")
	})
}
