// Package secret makes and compares tokens, and keeps them from programs that should not see them.
package secret

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
)

// New returns a token: 32 random bytes in unpadded base64url.
func New() string { return Random(32) }

// Random returns size random bytes in unpadded base64url.
func Random(size int) string {
	raw := make([]byte, size)
	_, _ = rand.Read(raw) // never fails
	return base64.RawURLEncoding.EncodeToString(raw)
}

// Equal compares in constant time. An empty token matches nothing.
func Equal(a, b string) bool {
	return a != "" && subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1
}

// Bearer returns the request's bearer token, or "" if it has none.
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}

var internalName = regexp.MustCompile(
	`(?i)^GAIA_(MODEL_BROKER_TOKEN(_FILE)?|HOST_CUSTODY_SECRET|ENGINEERING_TOKEN|[A-Z0-9_]+_SIDECAR_TOKEN(_FILE)?)=`)

// WithoutInternal drops GAIA's internal secrets from an environment.
func WithoutInternal(environ []string) []string {
	return slices.DeleteFunc(slices.Clone(environ), internalName.MatchString)
}

// Without drops the named variables, in any case, from an environment.
func Without(environ []string, names ...string) []string {
	return slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return slices.ContainsFunc(names, func(unwanted string) bool { return strings.EqualFold(name, unwanted) })
	})
}

// The secrets that a person gives the daemon, by whom they are for.
var (
	telegramToken = regexp.MustCompile(`(?i)^GAIA_TELEGRAM_TOKEN=`)
	// OAuthClients are for the daemon, and for an agent that refreshes its own tokens.
	OAuthClients = regexp.MustCompile(`(?i)^GAIA_\w+_CLIENT_SECRET=`)
	// ProviderKeys are for Lemonade.
	ProviderKeys = regexp.MustCompile(`(?i)^LEMONADE_\w+_API_KEY=`)
)

// ChildEnv is this process's environment without the secrets of GAIA and gaiad, but for the kinds that the child needs.
func ChildEnv(needs ...*regexp.Regexp) []string {
	env := WithoutInternal(os.Environ())
	for _, kind := range []*regexp.Regexp{telegramToken, OAuthClients, ProviderKeys} {
		if !slices.Contains(needs, kind) {
			env = slices.DeleteFunc(env, kind.MatchString)
		}
	}
	return env
}

// ForeignEnv is ChildEnv for a child that is not GAIA itself, such as Lemonade or a tool.
func ForeignEnv(needs ...*regexp.Regexp) []string {
	denied := strings.Fields(strings.ReplaceAll(os.Getenv("GAIA_CHILD_ENV_DENY"), ",", " "))
	return Without(ChildEnv(needs...), append(denied, "LEMONADE_API_KEY")...)
}
