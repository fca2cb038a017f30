package service

import (
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"gaiad/internal/home"
	"gaiad/internal/secret"
)

// homeVariables choose the home. The service has those of the installing shell and no others.
var homeVariables = []string{"GAIA_HOME", "GAIA_DAEMON_HOME", "GAIA_CONFIG_DIR", "GAIA_CONFIG_FILE"}

// momentary variables describe one running daemon or Lemonade, and would be wrong at the next login.
var momentary = []string{
	"GAIA_DAEMON_EXIT_WITH_PID", "GAIA_DAEMON_PID", "GAIA_DAEMON_SUPERVISED",
	"GAIA_MODEL_BROKER_URL", "GAIA_HOST_CUSTODY_URL", "GAIA_LEMONADE_EMBEDDED",
	serverVariable, // an app that lacked it would shut the daemon down, to start one that agrees with it
}

const serverVariable = "LEMONADE_BASE_URL"

// capture picks the settings that the service gets from an environment, and names the secrets that it leaves out.
func capture(environ []string, paths home.Paths) (kept map[string]string, withheld []string) {
	var (
		setting = regexp.MustCompile(`^((GAIA|LEMONADE|HF|GGML|HSA|HIP|ROCR|ROCM|CUDA|FLM)_\w+|(?i:(HTTPS?|ALL|NO)_PROXY)|` +
			`SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|PYTHON_KEYRING_BACKEND|TZ)$`)
		// user:password@host, or a URL with a user or a query
		secretValue = regexp.MustCompile(`^[^/\\@]+:[^/\\@][^@]*@|://.*[@?]`)
	)
	if slices.Contains(environ, "GAIA_LEMONADE_EMBEDDED=1") {
		environ = secret.Without(environ, "LEMONADE_BASE_URL", "LEMONADE_API_KEY") // from Lemonade's env file
	}
	// A home that has a service is no scratch home, so by default its daemon stays.
	kept = map[string]string{"GAIA_DAEMON_IDLE_EXIT_MINUTES": "0"}
	for _, entry := range secret.Without(secret.WithoutInternal(environ), momentary...) {
		name, value, _ := strings.Cut(entry, "=")
		if runtime.GOOS == "windows" {
			name = strings.ToUpper(name)
		}
		switch {
		case strings.TrimSpace(value) == "":
			continue
		case name == "PATH" && runtime.GOOS != "windows": // on Windows a login has the user's whole PATH
			kept[name] = absoluteOnly(value)
		case !setting.MatchString(name):
			continue
		case secret.IsName(name) || secretValue.MatchString(value):
			withheld = append(withheld, name)
		default:
			kept[name] = home.Anchor(name, value)
		}
	}
	pinHome(kept, paths)
	slices.Sort(withheld)
	return kept, withheld
}

// pinHome spells out the home as it was resolved here, since the service has another folder and other variables.
func pinHome(kept map[string]string, paths home.Paths) {
	resolved := map[string]string{"GAIA_HOME": paths.Root, "GAIA_DAEMON_HOME": paths.Host, "GAIA_CONFIG_FILE": paths.Config}
	if kept["GAIA_HOME"] == "" {
		resolved["GAIA_CONFIG_DIR"] = paths.State
	} else if kept["GAIA_CONFIG_FILE"] == "" {
		resolved["GAIA_CONFIG_DIR"] = filepath.Dir(paths.Config)
	}
	for name, path := range resolved {
		if kept[name] != "" {
			kept[name] = path
		}
	}
	switch {
	case paths.User == "":
		return
	case runtime.GOOS == "windows":
		kept["USERPROFILE"] = absolute(paths.User)
	default:
		kept["HOME"] = absolute(paths.User)
	}
}

func absoluteOnly(list string) string {
	folders := slices.DeleteFunc(filepath.SplitList(list), func(folder string) bool { return !filepath.IsAbs(folder) })
	return strings.Join(folders, string(filepath.ListSeparator))
}

// unsetVariables are those that would move the home if the login session had them.
func (r record) unsetVariables() []string {
	return slices.DeleteFunc(slices.Clone(homeVariables), func(name string) bool { return r.Environment[name] != "" })
}
