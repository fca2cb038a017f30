package apps

import (
	"regexp"
	"strings"

	"gaiad/internal/fault"
)

var (
	slashesBeforeQuote = regexp.MustCompile(`(\\+)("|$)`)
	// A doubled quote keeps cmd.exe inside the quotes. It has no escape for %, but an empty slice of a variable parts two of them.
	batchEscapes = strings.NewReplacer(`"`, `""`, `%`, `%%cd:~,%`)
)

// batchLine is the command line with which cmd.exe hands each argument to a batch file as text, and runs none of it.
func batchLine(script string, args []string) (string, error) {
	var words []string
	for _, word := range append([]string{script}, args...) {
		if strings.ContainsAny(word, "\r\n") {
			return "", fault.Errorf("%s is a batch file, which cannot take an argument of several lines", script).Fix("send the text on stdin")
		}
		words = append(words, `"`+batchEscapes.Replace(slashesBeforeQuote.ReplaceAllString(word, "$1$1$2"))+`"`)
	}
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}
