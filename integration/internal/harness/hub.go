package harness

import (
	"context"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// UnderLoad asks the agent questions from several callers until stop, and fails the test for each that gets no whole answer.
func (a *Agent) UnderLoad() (answered *atomic.Int64, stop func()) {
	answered = new(atomic.Int64)
	record := a.s.Record()
	ctx, cancel := context.WithCancel(context.Background())
	var callers sync.WaitGroup
	for range 6 {
		callers.Go(func() {
			for ctx.Err() == nil {
				url := record.URL() + "/v1/" + a.ID + "/query?tokens=5&gap=4ms"
				response, err := loopback.Client.Do(NewRequest(a.s.T, http.MethodPost, url, record.Token, QueryBody("q", uuid.NewString())))
				var body []byte
				if err == nil {
					body, err = io.ReadAll(response.Body)
					_ = response.Body.Close()
				}
				if last := TerminalEvents(string(body)); err != nil || len(last) != 1 || last[0].Type != "final" {
					a.s.T.Errorf("a question was lost: %v\n%s", err, body)
					return
				}
				answered.Add(1)
			}
		})
	}
	return answered, func() { cancel(); callers.Wait() }
}

// OfferWheel publishes a real wheel whose module knows its version.
func (h *AgentHub) OfferWheel(version string) []string {
	info := "mailer-" + version + ".dist-info/"
	h.List("email", version, "", h.File("email", version, "mailer-"+version+"-py3-none-any.whl", testkit.Zip(h.s.T,
		testkit.Member{Name: "mailer.py", Content: "print('" + version + "', end='')", Mode: 0o644},
		testkit.Member{Name: info + "METADATA", Content: "Metadata-Version: 2.1\nName: mailer\nVersion: " + version + "\n", Mode: 0o644},
		testkit.Member{Name: info + "WHEEL", Content: "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", Mode: 0o644},
		testkit.Member{Name: info + "RECORD", Content: "mailer.py,,\n" + info + "METADATA,,\n" + info + "WHEEL,,\n" + info + "RECORD,,\n", Mode: 0o644})))
	return []string{"hub", "install", "email"}
}
