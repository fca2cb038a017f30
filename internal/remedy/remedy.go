// Package remedy words the commands that a person is told to run, for sh or, on Windows, for PowerShell.
package remedy

import (
	"regexp"
	"runtime"
	"strconv"
	"strings"
)

// Quote makes text one word of a command.
func Quote(text string) string {
	if runtime.GOOS == "windows" {
		return quoteForPowerShell(text)
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// powerShellQuotes doubles each character that PowerShell takes for a single quote.
var powerShellQuotes = strings.NewReplacer("'", "''", "‘", "‘‘", "’", "’’", "‚", "‚‚", "‛", "‛‛")

// quoteForPowerShell uses double quotes where they change nothing, since cmd.exe understands those too.
func quoteForPowerShell(text string) string {
	if strings.ContainsAny(text, "$`\"“”„") {
		return "'" + powerShellQuotes.Replace(text) + "'"
	}
	return `"` + text + `"`
}

// SetVariable is the command that sets an environment variable; on Windows, in PowerShell, which takes typographic quotes for plain ones.
func SetVariable(name, value string) string {
	if runtime.GOOS == "windows" {
		return "$env:" + name + " = '" + regexp.MustCompile("['‘’‚‛]").ReplaceAllString(value, "$0$0") + "'"
	}
	return "export " + name + "=" + Quote(value)
}

// AsideSuffix is what MoveAside adds to a name.
const AsideSuffix = ".bad"

// MoveAside is the command that renames a file, so that nothing reads it and nothing is lost.
func MoveAside(path string) string {
	move := "mv "
	if runtime.GOOS == "windows" {
		move = "Move-Item -LiteralPath "
	}
	return move + Quote(path) + " " + Quote(path+AsideSuffix)
}

// Kill is the command that ends a process.
func Kill(pid int) string {
	if runtime.GOOS == "windows" {
		return "taskkill /F /PID " + strconv.Itoa(pid)
	}
	return "kill " + strconv.Itoa(pid)
}

// ForceKill is Kill for a process that may be past taking a request.
func ForceKill(pid int) string {
	if runtime.GOOS == "windows" {
		return Kill(pid)
	}
	return "kill -9 " + strconv.Itoa(pid)
}
