package lemonade

import (
	"fmt"
	"path/filepath"
	"regexp"
	"runtime"

	"gaiad/internal/home"
)

// shell is how one shell sets a variable and quotes text.
type shell struct {
	file       string
	assignment string
	inDouble   escaping // within double quotes
	inSingle   escaping // within single quotes
}

type escaping struct{ special, replacement string }

func (e escaping) apply(text string) string {
	return regexp.MustCompile(e.special).ReplaceAllString(text, e.replacement)
}

var (
	posixShell = shell{"env.sh", "export %s=\"%s\"\n", escaping{"[\"$`\\\\]", `\$0`}, escaping{"'", `'\''`}}
	// PowerShell takes typographic quotes for the plain ones.
	powerShell = shell{"env.ps1", "$env:%s = \"%s\"\n", escaping{"[\"$`“”„]", "`$0"}, escaping{"['‘’‚‛]", "$0$0"}}
	hostShell  = shellOf(runtime.GOOS)
)

func shellOf(system string) shell {
	if system == "windows" {
		return powerShell
	}
	return posixShell
}

// EnvFile is the script that gives other tools the running server's address and key.
func EnvFile(paths home.Paths) string { return filepath.Join(paths.Lemonade, hostShell.file) }

// LoadEnvCommand is what a person types to load EnvFile, whatever characters its path has.
func LoadEnvCommand(paths home.Paths) string { return hostShell.source(EnvFile(paths)) }

func (sh shell) source(path string) string { return ". '" + sh.inSingle.apply(path) + "'" }

func envScript(r record, sh shell) []byte {
	script := fmt.Appendf(nil, sh.assignment, "LEMONADE_BASE_URL", r.baseURL())
	script = fmt.Appendf(script, sh.assignment, "LEMONADE_API_KEY", sh.inDouble.apply(r.APIKey))
	return fmt.Appendf(script, sh.assignment, "GAIA_LEMONADE_EMBEDDED", "1")
}
