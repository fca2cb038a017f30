package lemonade

import (
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

// oldGAIA is a home with Lemonade and GAIA 0.23, in which a port of its own stands for 13305.
func oldGAIA(t *testing.T) (s *harness.Scratch, port int) {
	t.Parallel()
	s = harness.NewScratch(t)
	port, err := loopback.FreePort()
	testkit.Check(t, err)
	s.Setenv("GAIA_SYSTEM_LEMONADE_URL="+loopback.URL(port), "PYTHONPATH="+filepath.Join(s.Dir, "site"))
	testkit.WriteGAIA(t, s.Getenv("PYTHONPATH"), "0.23.0", "11.5.0", "")
	s.InstallLemonade(harness.PinnedLemonade)
	return s, port
}

func listening(port int) bool {
	conn, err := net.Dial("tcp", loopback.Address(port))
	return err == nil && conn.Close() == nil
}

func TestTheLastingAddress(t *testing.T) {
	s, port := oldGAIA(t)
	address := loopback.URL(port)
	ask := func(url, staleKey string) {
		const question = `{"model":"tiny-a","messages":[{"role":"user","content":"hello"}]}`
		harness.Send(t, harness.NewRequest(t, "POST", url+"/chat/completions", staleKey, question)).Want(200, "Hello from model A.")
	}
	s.Cure(s.WantProblem("reach", "only while it runs").Only(0))
	ask(address+"/api/v1", "")
	testkit.Contains(t, testkit.ReadFile(t, lemonade.EnvFile(s.Paths)), fmt.Sprintf("localhost:%d/api/v1", port))

	s.Must("lemonade", "stop")
	testkit.Contains(t, s.WantHealthy().StateOf("reach"), fmt.Sprint("reach the model on port ", port))
	fromPage, rebound := harness.NewRequest(t, "GET", address+"/v1/models", "", ""), harness.NewRequest(t, "GET", address+"/v1/models", "", "")
	fromPage.Header.Set("Origin", "https://example.com")
	rebound.Host = "example.com"
	harness.Send(t, fromPage).Want(403)
	harness.Send(t, rebound).Want(400)

	other := harness.NewScratch(t)
	other.Setenv("GAIA_SYSTEM_LEMONADE_URL=" + address)
	other.WantProblem("lemonade", "not installed")
	other.Fails(1, []string{"init", "--minimal", "--lemonade-url", address}, "no Lemonade")
	testkit.Equal(t, "Lemonade, after all that", s.LemonadeStatus().Embedded.State, client.LemonadeStopped)

	ask(address+"/v1", "the key of an earlier start")
	s.Must("restart")
	if probe, err := net.Listen("tcp", "[::1]:0"); err == nil && probe.Close() == nil {
		address = fmt.Sprintf("http://[::1]:%d", port)
	}
	ask(address+"/api/v1", "")

	s.Must("config", "set", "lasting_address", "false")
	testkit.Eventually(t, "the port is free", func() bool { return !listening(port) })
	s.WantProblem("reach", "lasting_address is off")
}

func TestAModelThatAProgramOfGAIAsDeletesLeavesNoAlias(t *testing.T) {
	s, port := oldGAIA(t)
	s.Must("models", "alias", "short", "tiny-a")
	harness.Send(t, harness.NewRequest(t, "POST", loopback.URL(port)+"/api/v1/delete", "", `{"model_name":"tiny-a"}`)).Want(200, "success")
	testkit.Equal(t, "the alias is left", strings.Contains(s.Must("models", "alias"), "short"), false)
}

func TestARestartLetsALeasedTurnOfGAIAsGoOn(t *testing.T) {
	s, port := oldGAIA(t)
	s.Start()
	release := s.TakeSlot(`{"model":"tiny-a"}`)
	restart := s.Begin(s.Command("restart"))
	s.AwaitLog("daemon.draining")
	const question = `{"model":"tiny-a","messages":[{"role":"user","content":"hello"}]}`
	harness.Send(t, harness.NewRequest(t, "POST", loopback.URL(port)+"/api/v1/chat/completions", "", question)).Want(200, "Hello")
	release()
	testkit.Equal(t, "the restart's exit code", restart.Wait().Code, 0)
}

func TestTheLastingAddressIsLeftToOthers(t *testing.T) {
	for name, prepare := range map[string]func(s *harness.Scratch){
		"a GAIA that finds its own": func(s *harness.Scratch) {
			testkit.WriteGAIA(s.T, s.Getenv("PYTHONPATH"), "0.25.1", harness.PinnedLemonade, strings.Repeat("a", 64))
		},
		"a server that is expected there": func(s *harness.Scratch) { s.Setenv("LEMONADE_BASE_URL=" + s.Getenv("GAIA_SYSTEM_LEMONADE_URL")) },
		"an installed Lemonade": func(s *harness.Scratch) {
			program := harness.Standin(s.T, "lemond")
			s.Install(program, filepath.Join(s.Dir, "bin", "lemond"+filepath.Ext(program)))
			s.Setenv("PATH=" + filepath.Join(s.Dir, "bin"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, port := oldGAIA(t)
			prepare(s)
			s.Start()
			testkit.Equal(t, "gaiad listens", listening(port), false)
		})
	}
}
