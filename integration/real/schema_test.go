//go:build real

package real

import (
	"fmt"
	"os"
	"strconv"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// TestSchemathesis takes over a minute, and so runs only where GAIAD_TEST_SCHEMATHESIS names that program.
func TestSchemathesis(t *testing.T) {
	program := os.Getenv("GAIAD_TEST_SCHEMATHESIS")
	if program == "" {
		t.Skip("set GAIAD_TEST_SCHEMATHESIS to the path of schemathesis 4")
	}
	isolated(t, func(s *harness.Scratch) {
		s.InstallLemonade(harness.PinnedLemonade)
		s.InstallAgent("gaia")
		agent := s.InstallAgent("email") // which only lends its custody secret
		app := s.EnableOpenAI()
		agent.Ensure()
		run := func(url, credentials string, filters ...string) {
			const examples = 15
			cmd := s.CommandOf(program, append([]string{
				"run", harness.ProjectFile("docs", "openapi.json"), "--url", url, "--phases", "coverage,fuzzing", "--seed", "1",
				"--max-examples", strconv.Itoa(examples), "--no-shrink", "--generation-database", "none", "--request-timeout", "20",
				"--suppress-health-check", "all", "--warnings", "off", "--no-color",
				"--checks", "no_500,status_code_conformance,content_type_conformance,body_conformance",
			}, filters...)...)
			cmd.Env = append(cmd.Env, "GAIAD_TEST_CREDENTIALS="+credentials, "PYTHONDONTWRITEBYTECODE=1",
				"SCHEMATHESIS_HOOKS="+harness.ProjectFile("integration", "real", "testdata", "schema_hooks.py"))
			output, err := cmd.CombinedOutput()
			t.Logf("%s", output)
			testkit.Equal(t, "its outcome", fmt.Sprint(err), "<nil>")
		}
		run(app.URL, fmt.Sprintf(`{"default":%q}`, app.Key), "--include-tag", "OpenAI port")
		// The routes below /daemon have the same handlers. The others left out end the daemon, or never end.
		run(s.Record().URL(), fmt.Sprintf(`{"default":%q,"custodySecret":%q}`, s.Record().Token, agent.Depositor().Secret),
			"--exclude-tag", "OpenAI port", "--exclude-path-regex", `^/daemon/|/(shutdown|handover|events)$`)
	})
}
