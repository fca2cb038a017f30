package harness

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// Depositor calls the custody routes with what a running sidecar found in its environment.
type Depositor struct {
	T           testing.TB
	URL, Secret string
}

func (a *Agent) Depositor() Depositor {
	a.Ensure()
	env := a.Self().Env
	return Depositor{a.s.T, env["GAIA_HOST_CUSTODY_URL"] + "/host/v1", env["GAIA_HOST_CUSTODY_SECRET"]}
}

func (d Depositor) Call(method, path, body string) Reply {
	d.T.Helper()
	return Send(d.T, NewRequest(d.T, method, d.URL+path, d.Secret, body))
}

func NewCustody(t *testing.T) (*Scratch, Depositor) {
	s := NewScratch(t)
	s.InstallAgent("gaia")
	s.InstallAgent("email")
	s.Start()
	return s, s.Agent("gaia").Depositor()
}

func (d Depositor) Remember(text string) (uint64, error) {
	response, err := loopback.Client.Do(NewRequest(d.T, http.MethodPost, d.URL+"/memory", d.Secret, fmt.Sprintf(`{"item":%q}`, text)))
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	testkit.Equal(d.T, "the status", response.StatusCode, 200)
	var reply struct{ ID uint64 }
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply.ID, err
}
