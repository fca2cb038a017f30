package daemon

import (
	"cmp"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/daemon/internal/dashboard"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/secret"
	"gaiad/sidecars"
)

// credential is what a route asks of its caller, before the body is read.
type credential int

const (
	daemonToken      credential = iota // the token in instance.json
	slotToken                          // that, or the launch token of an agent that is running now
	custodySecret                      // the custody secret of such an agent
	dashboardLink                      // the secret of a link, which this spends
	dashboardSession                   // what a page got for its link
	anyone                             // nothing, for a route that holds no data
)

// hostCaller stands for everyone who has the daemon token.
const hostCaller = models.HostHolder

type authenticator struct {
	token     string
	agents    *sidecars.Supervisor
	dashboard *dashboard.Access
}

// check returns the calling agent's id, or "" for any other caller.
func (a authenticator) check(wanted credential, r *http.Request) (agent string, err error) {
	token := secret.Bearer(r)
	switch wanted {
	case slotToken:
		if agent, found := a.agents.OwnerOfToken(token); found {
			return agent, nil
		}
	case custodySecret:
		return a.checkCustodySecret(token)
	case dashboardLink:
		return "", a.dashboard.CheckLink(r)
	case dashboardSession:
		return "", a.dashboard.CheckSession(r)
	case anyone:
		return "", nil
	}
	return "", a.checkDaemonToken(token)
}

// checkDaemonToken words its refusals as GAIA's clients match them.
func (a authenticator) checkDaemonToken(token string) error {
	if token == "" {
		return fault.New(http.StatusUnauthorized, "Missing client token").
			Fix("send `Authorization: Bearer <token>` with the token in instance.json")
	}
	if !secret.Equal(token, a.token) {
		return fault.New(http.StatusUnauthorized, "Invalid client token").Fix("it changes at each start, so read instance.json again")
	}
	return nil
}

// checkCustodySecret refuses with 403, not 401, as GAIA does.
func (a authenticator) checkCustodySecret(token string) (agent string, err error) {
	if agent, found := a.agents.OwnerOfCustodySecret(token); found {
		return agent, nil
	}
	return "", fault.New(http.StatusForbidden, "the custody secret is missing, wrong or no longer valid").
		Fix("send `Authorization: Bearer <secret>` with this process's GAIA_HOST_CUSTODY_SECRET")
}

const callerKey = "caller"

func (a authenticator) require(wanted credential) gin.HandlerFunc {
	return func(c *gin.Context) {
		agent, err := a.check(wanted, c.Request)
		if err != nil {
			c.Abort()
			fault.Write(c.Writer, err)
			return
		}
		if wanted != anyone {
			httpserver.Admit(c.Request)
		}
		if agent != "" {
			c.Set(callerKey, agent)
		}
	}
}

// caller is who the route's credential says is calling.
func caller(c *gin.Context) string { return cmp.Or(c.GetString(callerKey), hostCaller) }
