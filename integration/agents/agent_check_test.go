package agents

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
	"gaiad/sidecars/conformance"
)

// exampleAgent is the program that the manual shows.
func exampleAgent(t *testing.T) string {
	_, rest, _ := strings.Cut(testkit.ReadFile(t, harness.ProjectFile("docs", "agents.md")), "```python\n")
	source, _, _ := strings.Cut(rest, "```")
	return source
}

// withShout adds the manual's example, as the manual says to.
func withShout(t *testing.T, source string) *harness.Scratch {
	harness.OnlyOn(t, "the manual's command names python3", "linux", "darwin")
	harness.NeedTool(t, "python3", "apt-get install python3")
	s := harness.NewScratch(t)
	testkit.WriteFile(t, filepath.Join(s.Dir, "shout.py"), source)
	s.Must("agents", "add", "shout", "--", "python3", "shout.py")
	return s
}

func TestCheckPassesTheManualsExample(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "the manual is not available", "linux", "darwin")
	source := exampleAgent(t)
	if lines := strings.Count(source, "\n"); lines >= 80 {
		t.Errorf("the example has %d lines, want under 80", lines)
	}
	s := withShout(t, source)
	for line := range strings.Lines(s.Must("agents", "check", "shout")) {
		testkit.Equal(t, line+"is ok", strings.HasPrefix(line, "ok "), true)
	}
	testkit.Equal(t, "after the check", s.Agent("shout").Entry().Condition, client.AgentStopped)
	testkit.Equal(t, "the answer", s.Must("ask", "--agent", "shout", "hello there"), "HELLO THERE\n")
	s.Must("agents", "check", "shout")
	testkit.Equal(t, "after a check of a running agent", s.Agent("shout").Entry().Condition, client.AgentRunning)
	s.Must("agents", "remove", "shout")
}

func TestCheckPassesTheAssistant(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Contains(t, s.Must("agents", "check", "assistant"), "ok    respond refuses", "note  a query streams", "gaiad init")
	s.InstallLemonade(harness.PinnedLemonade)
	testkit.Contains(t, s.Must("agents", "check", "assistant"), "ok    a query streams", "ok    a cancel")
	testkit.Contains(t, s.Must("agents", "check", "assistant"), "ok    GET /v1/assistant/init")
	s.Fails(1, []string{"agents", "check", "nobody"}, `there is no agent "nobody"`)
}

func TestCheckNamesEachFault(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	harness.OnlyOn(t, "the manual is not available", "linux", "darwin")
	source := exampleAgent(t)
	s := withShout(t, source)
	for _, fault := range []struct{ good, bad, says string }{
		{`flags = argparse`, `flags = argpares`, "NameError"},
		{`"2.0"`, `"3.0"`, "not 2.x"},
		{`"2.0"`, `"2.6"`, "can_answer_questions"},
		{`"2.0", "version"`, `"2.1", "version"`, `"2.1" here`},
		{`, "agentVersion": "1.0.0"`, ``, `"agentVersion" is missing`},
		{`not re.fullmatch(LOCAL, self.headers.get("Host", ""))`, `False`, "with Host: agent.invalid"},
		{`re.fullmatch("https?://"`, `re.match("https?://"`, "with Origin: http://localhost.agent.invalid"},
		{`hmac.compare_digest(self.headers.get("Authorization", "").encode(), b"Bearer " + TOKEN)`, `self.headers.get("Authorization")`, "with a wrong token"},
		{`"present": True`, `"present": False`, "would refuse it"},
		{`set(q) <= FIELDS and `, ``, "with an unknown field"},
		{`"text/event-stream"`, `"text/plain"`, "Content-Type"},
		{`, ("X-Accel-Buffering", "no")`, ``, "X-Accel-Buffering"},
		{`delta=piece`, `text=piece`, `"delta" is missing`},
		{`type="final"`, `type="done"`, "no final or error"},
	} {
		testkit.Contains(t, source, fault.good)
		testkit.WriteFile(t, filepath.Join(s.Dir, "shout.py"), strings.ReplaceAll(source, fault.good, fault.bad))
		report := harness.Parse[struct{ Findings []conformance.Finding }](t, s.Fails(1, []string{"agents", "check", "shout", "--json"}, "shout failed").Stdout)
		var failures []string
		for _, finding := range report.Findings {
			if finding.Result == conformance.Fail {
				failures = append(failures, finding.Detail)
			}
		}
		testkit.Contains(t, strings.Join(failures, "\n"), fault.says)
	}
}

func TestCheckHoldsAnAgentToTheVersionItClaims(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.AddOwn("boastful") // the stand-in claims 2.24, and serves only what other tests need
	got := s.Fails(1, []string{"agents", "check", "boastful"}, "gaiad logs --agent boastful")
	testkit.Contains(t, got.Stdout, "FAIL  GET /v1/boastful/memory", "FAIL  GET /v1/boastful/skills", "FAIL  tool_decision", "claim a lower apiVersion")
}
