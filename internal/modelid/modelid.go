// Package modelid says when two names mean the same model, and which models GAIA knows by name.
package modelid

import (
	"slices"
	"strings"
)

// userPrefix begins the id of a model that is not in Lemonade's own catalog. Lemonade lists it without.
const userPrefix = "user."

// Bare is a name without what Lemonade and Ollama's clients add to it.
func Bare(name string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(name, userPrefix), "extra."), ":latest")
}

// Key is equal for all the spellings of a model's name.
func Key(name string) string { return Bare(strings.ToLower(name)) }

// Same reports whether two names mean one model.
func Same(a, b string) bool { return Key(a) == Key(b) }

// User is the id under which Lemonade registers a model that its catalog lacks.
func User(name string) string { return userPrefix + strings.TrimPrefix(name, userPrefix) }

// Find returns the item that a name means. Where two differ only in spelling, the closer one wins.
func Find[T any](items []T, name string, nameOf func(T) string) (item T, found bool) {
	for _, form := range []func(string) string{func(exact string) string { return exact }, Bare, Key} {
		wanted := form(name)
		if i := slices.IndexFunc(items, func(item T) bool { return form(nameOf(item)) == wanted }); i >= 0 {
			return items[i], true
		}
	}
	return item, false
}
