package remedy

import (
	"testing"

	"gaiad/internal/testkit"
)

func TestQuotingForPowerShell(t *testing.T) {
	for text, want := range map[string]string{
		`C:\Users\Zoë's home`: `"C:\Users\Zoë's home"`,
		`C:\$(calc)\it's`:     `'C:\$(calc)\it''s'`,
		"a`n":                 "'a`n'",
		`“x” ’y`:              `'“x” ’’y'`,
	} {
		testkit.Equal(t, text, quoteForPowerShell(text), want)
	}
}
