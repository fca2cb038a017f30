package preview

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

// markVariable finds what a process tree spares: a daemon or a Lemonade that the candidate started in its own home.
const markVariable = "GAIAD_PREVIEW"

// userVariables matches the variables that name the user's own GAIA, model server, folders or credential store.
const userVariables = `(?i)^(?:GAIA_.*|LEMONADE_.*|XDG_.*_HOME|HF_HOME|DBUS_.*|GNOME_KEYRING_.*|HOMEDRIVE|HOMEPATH|PWD|OLDPWD)$`

// environment is the developer's, with nothing that leads to their data, and with the preview's home and credential.
func environment(inherited []string, home, mark string, access Access) []string {
	own := []string{
		"HOME=" + home,
		"USERPROFILE=" + home,
		"APPDATA=" + filepath.Join(home, "AppData", "Roaming"),
		"LOCALAPPDATA=" + filepath.Join(home, "AppData", "Local"),
		"GAIA_HOME=" + filepath.Join(home, ".gaia"),
		"GAIA_NO_DOTENV=1", // the search for a .env would go up from the worktree into the user's home
		"PYTHON_KEYRING_BACKEND=keyring.backends.null.Keyring",
		"GAIA_MODEL_BROKER_URL=" + access.URL,
		"GAIA_MODEL_BROKER_TOKEN=" + access.Token,
		"LEMONADE_BASE_URL=" + access.URL + "/api/v1",
		"LEMONADE_API_KEY=" + access.Token,
		markVariable + "=" + mark,
	}
	leadsToUser := regexp.MustCompile(userVariables)
	kept := slices.DeleteFunc(slices.Clone(inherited), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return leadsToUser.MatchString(name) || secret.IsName(name)
	})
	return append(kept, own...) // of two with one name, a child gets the later
}

// endMarked ends the processes that have the mark in their environment, and their descendants.
func endMarked(mark string) error {
	const grace = 3 * time.Second
	table, err := proc.Scan()
	if err != nil || mark == "" {
		return err
	}
	var marked []proc.Process
	for _, entry := range table {
		if getenv, err := entry.Getenv(); err == nil && getenv(markVariable) == mark && entry.PID != os.Getpid() {
			marked = append(append(marked, entry.Process), table.Descendants(entry.Process)...)
		}
	}
	return proc.Stop(grace, marked...)
}
