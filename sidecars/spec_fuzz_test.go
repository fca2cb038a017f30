package sidecars

import (
	"path/filepath"
	"testing"
)

func FuzzExtraSpec(f *testing.F) {
	f.Add("echo", `{"service_id": "demo-echo", "display_name": "Echo", "expected_api_major": "2", "cache_dir_name": "echo",
		"token_env_var": "T", "mode_env_var": "M", "health_timeout": 10, "docs_url": null}`)
	f.Fuzz(func(t *testing.T, id, entry string) {
		s, err := parseSpec(id, []byte(entry))
		if err == nil && (filepath.Dir(filepath.Join("agents", s.DirName)) != "agents" || filepath.Base(id) != id || s.HealthTimeout <= 0) {
			t.Errorf("accepted %+v", s)
		}
	})
}
