package harness

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/clock"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

// PinnedLemonade is the version that gaiad wants in a home with no GAIA.
const PinnedLemonade = "2026.44.1"

const LemonadeRoute = "/daemon/v1/lemonade"

// RunningLemonade is a home whose daemon and stand-in Lemonade are both up.
func RunningLemonade(t *testing.T, behaviour script.Behaviour) (*Scratch, *Lemond) {
	t.Helper()
	s := NewScratch(t)
	server := s.InstallLemonade(PinnedLemonade).Set(behaviour)
	s.Start()
	s.EnsureLemonade().Want(200)
	return s, server
}

func (s *Scratch) EnsureLemonade() Reply {
	s.T.Helper()
	return s.Call("POST", LemonadeRoute+"/ensure", "")
}

func (s *Scratch) LemonadeStatus() client.LemonadeStatus {
	s.T.Helper()
	return Parse[client.LemonadeStatus](s.T, s.Call("GET", LemonadeRoute+"/status", "").Want(200).Body)
}

// EmptyGGUF is a whole GGUF file of version 3, with no tensors and no metadata.
const EmptyGGUF = "GGUF\x03\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"

// JSONFile reads a file so that its fields can be held to their exact text.
func JSONFile(t testing.TB, path string) Reply {
	t.Helper()
	return Reply{T: t, Body: testkit.ReadFile(t, path)}
}

// InitCheck runs `gaiad init --check --json`, and gives its output the methods of a reply.
func (s *Scratch) InitCheck(code int, args ...string) Reply {
	s.T.Helper()
	got := s.Fails(code, append([]string{"init", "--check", "--json"}, args...))
	testkit.Equal(s.T, "lines of output", strings.Count(got.Stdout, "\n"), 1)
	return Reply{T: s.T, Body: got.Stdout}
}

const ClientsRoute = LemonadeRoute + "/clients"

func (s *Scratch) TakeLease(kind string, pid int) (id string) {
	s.T.Helper()
	return Parse[string](s.T, s.Call("POST", ClientsRoute, fmt.Sprintf(`{"kind":%q,"pids":[%d]}`, kind, pid)).Want(200).Field("client_id"))
}

func (s *Scratch) ReleaseLease(id string) Reply {
	s.T.Helper()
	return s.Call("DELETE", ClientsRoute+"/"+id, "").Want(200)
}

// Bystander runs a program that does nothing until the test ends.
func (s *Scratch) Bystander(path string) proc.Process {
	s.T.Helper()
	s.Install(Standin(s.T, "lemond"), path)
	cmd := s.CommandOf(path)
	_, err := cmd.StdinPipe()
	testkit.Check(s.T, err)
	return s.Begin(cmd).Process
}

// BeginAnswer starts a streamed answer that the server holds open until it is let go.
func (l *Lemond) BeginAnswer() {
	l.S.T.Helper()
	endpoint := l.Hold(script.Answer).Endpoint()
	Open(l.S.T, NewRequest(l.S.T, "POST", endpoint.BaseURL+"/chat/completions", endpoint.Key, `{"model":"tiny-a","messages":[],"stream":true}`))
}

// AwaitIdleStop waits for a Lemonade whose idle time is one minute.
func (s *Scratch) AwaitIdleStop() {
	s.T.Helper()
	for waited := range clock.Poll(s.T.Context(), 250*time.Millisecond) {
		if s.LemonadeStatus().Embedded.State == client.LemonadeStopped {
			return
		}
		if waited > time.Minute+testkit.Patience {
			s.T.Fatalf("Lemonade has not stopped:\n%s", s.Must("ps"))
		}
	}
}
