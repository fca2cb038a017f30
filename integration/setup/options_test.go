package setup

import (
	"fmt"
	"path/filepath"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

func TestAUsersModelOptionsStayWhole(t *testing.T) {
	t.Parallel()
	const gaiaFlags = "--parallel 2 --kv-unified --cache-ram 0 --slot-prompt-similarity 0.5"
	const ours = "--parallel 8 --kv-unified --cache-ram 0 --slot-prompt-similarity 0.5 --ctx-checkpoints 8"
	var models []script.Model
	for _, id := range []string{"tuned", "fresh", "gaias", "appended"} {
		models = append(models, script.Model{ID: id, Labels: []string{"chat"}, Downloaded: true})
	}
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Models: models})
	file := testkit.WriteFile(t, filepath.Join(s.Paths.Lemonade, "config", "recipe_options.json"), `{
		"builtin.tuned": {"ctx_size": 16384, "llamacpp_args": "-np 1 -cram 512", "llamacpp_backend": "cpu"},
		"builtin.gaias": {"ctx_size": 32768, "merge_args": false},
		"builtin.appended": {"ctx_size": 65536, "llamacpp_args": "-np 1 `+gaiaFlags+`"}}`)
	saved := func(model, want string) {
		t.Helper()
		all := harness.Parse[map[string]modelserver.LoadOptions](t, testkit.ReadFile(t, file))
		testkit.Equal(t, model, fmt.Sprint(all["builtin."+model]), "{"+want+"}")
	}
	restartWith := func(config string) {
		t.Helper()
		testkit.WriteFile(t, s.Paths.Config, config)
		s.Must("stop")
		s.Must("lemonade", "start") // which waits until the options are saved, as a listing does not
	}

	restartWith(`{"llamacpp_backend": "vulkan"}`)
	saved("tuned", "16384 -np 1 -cram 512 cpu")
	saved("fresh", "65536 "+ours+" vulkan")
	saved("gaias", "65536 "+ours+" vulkan")
	saved("appended", "65536 -np 1 vulkan")
	s.Must("models", "load", "tuned")
	server.Call("GET", "/health", "").Want(200, `"--ctx-size","16384"`, `"-np","1","-cram","512"]`)

	server.Call("POST", "/models/fresh/options", `{"ctx_size": 12288}`).Want(200)
	restartWith(`{"context_sizes": {"user.Tuned": 24576, "gaias": 49152}}`)
	saved("tuned", "24576 -np 1 -cram 512 cpu")
	saved("fresh", "12288 "+ours+" ")
	saved("gaias", "49152 "+ours+" ")

	s.Must("models", "set", "fresh", "--ctx-size", "2048")
	saved("fresh", "2048 "+ours+" ")
	s.Must("models", "set", "fresh", "--ctx-size", "default")
	saved("fresh", "12288 "+ours+" ")

	s.Must("uninstall", "--dry-run")
	saved("gaias", "49152 "+ours+" ")
	s.Must("uninstall")
	saved("tuned", "16384 -np 1 -cram 512 cpu")
	saved("fresh", "12288  ")
	saved("gaias", "32768  ")
	saved("appended", "0 -np 1 ")
	testkit.Contains(t, testkit.ReadFile(t, file), `"merge_args": false`)
}
