package engineering

import (
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func TestCleanText(t *testing.T) {
	clean := func(t *testing.T, text, want string) {
		t.Helper()
		got, err := cleanText("text", text)
		testkit.Check(t, err)
		testkit.Equal(t, text, got, want)
	}
	t.Run("secrets are hidden", func(t *testing.T) {
		t.Setenv("SOME_API_KEY", "no telling shape")
		for text, want := range map[string]string{
			"password: two words\nnext":             "password: #\nnext",
			"API key = abc":                         "API key = #",
			`{"access_token": "a", "n": 1}`:         `{"access_token": #`,
			"X-Auth-Token:a":                        "X-Auth-Token:#",
			"AWS_SECRET_ACCESS_KEY=a/b":             "AWS_SECRET_ACCESS_KEY=#",
			"Authorization: Basic YTpi":             "Authorization: #",
			"passwd:\n  below":                      "passwd:\n  #",
			"\x1b[1mpass\u200bword\x1b[0m: a":       "password: #",
			"use sk-" + strings.Repeat("a", 20):     "use #",
			"use ghs_" + strings.Repeat("a", 20):    "use #",
			"use ghp_" + strings.Repeat("a", 20):    "use #",
			"github_pat_" + strings.Repeat("a", 20): "#",
			"sent " + strings.Repeat("aB3-", 11):    "sent #",
			"it was no telling shape":               "it was #",
			"-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nabc\n-----END RSA PRIVATE KEY-----\nnext": "-----BEGIN RSA PRIVATE KEY-----#-----END RSA PRIVATE KEY-----\nnext",
			"-----BEGIN PRIVATE KEY-----\n> cut short":                                                            "-----BEGIN PRIVATE KEY-----#",
		} {
			clean(t, text, strings.ReplaceAll(want, "#", "[hidden]"))
		}
	})
	t.Run("what a diagnosis needs stays", func(t *testing.T) {
		for _, text := range []string{
			"secretary: Zoë\n\tmax_tokens=12345678", "fixed in " + strings.Repeat("0a", 20), "on gaia/engineering-" + fixtureID,
			"test_that_the_agent_survives_2_empty_answers_in_a_row failed", "👩\u200d💻 日本語",
		} {
			clean(t, text, text)
		}
	})
	t.Run("what a terminal would not show goes", func(t *testing.T) {
		clean(t, "a\x1b[2K\rb\x1b]0;title\x07c\x1b]8;;link\x1b\\d\x00\u009b1m\u202ee\U000e0041\r\n\x1b(Bf", "abcde\nf")
	})
	t.Run("blank and oversized text is refused", func(t *testing.T) {
		clean(t, strings.Repeat("a ", maxText/2), strings.Repeat("a ", maxText/2))
		for text, want := range map[string]string{
			"": "blank", "\x1b[0m": "blank", strings.Repeat("a", maxText+1): "128 KiB", strings.Repeat("secret=a\n", maxText/9): "128 KiB",
		} {
			_, err := cleanText("text", text)
			testkit.ErrorContains(t, err, want)
		}
	})
}

func BenchmarkCleanText(b *testing.B) {
	for _, unit := range []string{"an ordinary line\n", "secret_", "\x1b]", "-----BEGIN PRIVATE KEY", "://", "password ", "\x1b[0"} {
		text := strings.Repeat(unit, maxText/len(unit))
		b.Run(unit, func(b *testing.B) {
			for b.Loop() {
				_, _ = cleanText("text", text)
			}
		})
	}
}
