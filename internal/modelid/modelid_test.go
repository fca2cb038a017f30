package modelid

import (
	"testing"

	"gaiad/internal/testkit"
)

func TestFindPrefersTheClosestSpelling(t *testing.T) {
	listed := []string{"tiny", "Tiny", "extra.Tiny", "other:latest"}
	for name, want := range map[string]string{
		"Tiny": "Tiny", "extra.Tiny": "extra.Tiny", "user.Tiny": "Tiny", "TINY:latest": "tiny", "User.OTHER": "other:latest", "other:7b": "",
	} {
		got, _ := Find(listed, name, func(id string) string { return id })
		testkit.Equal(t, name, got, want)
	}
}
