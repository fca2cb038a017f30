package models

import (
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

func TestOptionsWrittenInFormat1AreTakenBack(t *testing.T) {
	paths := home.Paths{Host: t.TempDir(), Lemonade: t.TempDir()}
	testkit.WriteFile(t, writtenFile.Path(paths), `{"format": 1, "models": {
		"a": {"before": {"ctx_size": 32768}, "after": {"ctx_size": 65536, "llamacpp_args": "-x", "llamacpp_backend": "cpu"}},
		"b": {"before": {}, "after": {"ctx_size": 65536}}}}`)
	saved := testkit.WriteFile(t, lemonade.SavedOptionsPath(paths), `{"user.b": {"ctx_size": 65536}, "user.c": {"steps": 4},
		"builtin.a": {"ctx_size": 65536, "llamacpp_args": "-x -t2", "llamacpp_backend": "cpu"}}`)
	for _, want := range []bool{true, false} {
		changed, err := TakeBackOptions(t.Context(), paths, false)
		testkit.Check(t, err)
		testkit.Equal(t, "it changed something", changed, want)
	}
	testkit.Equal(t, "the file", strings.Join(strings.Fields(testkit.ReadFile(t, saved)), ""),
		`{"builtin.a":{"ctx_size":32768,"llamacpp_args":"-x-t2"},"user.c":{"steps":4}}`)
}
