package engineering

import (
	"fmt"
	"os"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
)

const (
	maxText    = 128 << 10 // bytes
	maxSummary = 2000      // characters
)

// cleanText returns text as it is shown for consent and stored. what names it in errors.
func cleanText(what, text string, known ...string) (string, error) {
	if len(text) <= maxText {
		var masker secret.Masker
		masker.Add(known...)
		masker.AddEnviron(os.Environ())
		text = masker.Redact(plain.Visible(text)) // in this order, or a colour code could hide a label
	}
	switch {
	case len(text) > maxText:
		return "", fault.Errorf("the %s is over the limit of %d KiB", what, maxText>>10).Fix("shorten it")
	case strings.TrimSpace(text) == "":
		return "", fmt.Errorf("the %s is blank", what)
	}
	return text, nil
}
