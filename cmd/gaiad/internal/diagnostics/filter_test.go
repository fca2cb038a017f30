package diagnostics

import (
	"bufio"
	"strings"
	"testing"

	"gaiad/internal/events"
	"gaiad/internal/secret"
	"gaiad/internal/testkit"
)

func filtered(t *testing.T, f logFilter, log string) string {
	t.Helper()
	var out strings.Builder
	w := bufio.NewWriter(&out)
	f.masker = new(secret.Masker)
	testkit.Check(t, f.copy(t.Context(), w, strings.NewReader(log)))
	testkit.Check(t, w.Flush())
	return out.String()
}

func TestAnswersInTheDaemonsLogAreLeftOut(t *testing.T) {
	var log strings.Builder
	log.WriteString("    private, and cut from its heading\n")
	journal := events.NewJournal(&log)
	log.WriteString("2026-12-01T09:00:00Z output  private\n    \n    " + strings.Repeat("private ", maxLine) + "\n    private\n")
	journal.Info("schedule.ran", "", "it ran")
	log.WriteString("    an indented line of a stack trace\n")
	got := filtered(t, logFilter{daemonLog: true}, log.String())
	testkit.Contains(t, got, answerGone, "it ran\n    an indented line")
	testkit.Equal(t, "an answer is left", strings.Contains(got, "private"), false)
}

func TestNoPieceOfASecretSurvivesACut(t *testing.T) {
	token := secret.New()
	for _, edge := range []int{batch, maxLine - margin, maxLine} {
		for _, before := range []int{1, 20, 42} {
			got := filtered(t, logFilter{}, strings.Repeat(" ", edge-before)+token+strings.Repeat(" ", maxLine)+"\nnext\n")
			if rest := strings.TrimSpace(strings.TrimSuffix(got, lineCut+"next\n")); rest != secret.Hidden[:min(len(rest), len(secret.Hidden))] {
				t.Errorf("%d bytes before %d: %q is left", before, edge, rest)
			}
		}
	}
}

func TestColoursAndUTF16DoNotDisguiseASecret(t *testing.T) {
	wide := strings.Join(strings.Split("token=opaque-1234\n", ""), "\x00")
	got := filtered(t, logFilter{}, strings.Repeat("\x00", 2*maxLine)+wide+"\x1b[36mtoken\x1b[0m=\x1b[35mopaque-1234\x1b[0m")
	testkit.Equal(t, "the log", got, "token=[hidden]\ntoken=[hidden]")
}
