package daemon

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/internal/fault"
	"gaiad/internal/secret"
)

// A credential checks a request, before its body is read, and says who is calling.
type credential func(d *daemon, r *http.Request) (caller string, err error)

// hostCaller stands for everyone who has the daemon token.
const hostCaller = "host"

// daemonToken is the token in instance.json. GAIA's clients match the wording of its refusals.
func daemonToken(d *daemon, r *http.Request) (string, error) {
	token := secret.Bearer(r)
	if token == "" {
		return "", fault.New(http.StatusUnauthorized, "Missing client token").
			Fix("send `Authorization: Bearer <token>` with the token in instance.json")
	}
	if !secret.Equal(token, d.record.Token) {
		return "", fault.New(http.StatusUnauthorized, "Invalid client token").
			Fix("it changes at each start, so read instance.json again")
	}
	return hostCaller, nil
}

// slotToken is the daemon token, or the launch token of a sidecar that is running now.
func slotToken(d *daemon, r *http.Request) (string, error) {
	if agent, found := d.agents.OwnerOfToken(secret.Bearer(r)); found {
		return agent, nil
	}
	return daemonToken(d, r)
}

type callerKey struct{}

func (d *daemon) require(check credential) gin.HandlerFunc {
	return func(c *gin.Context) {
		name, err := check(d, c.Request)
		if err != nil {
			c.Abort()
			fault.Write(c.Writer, err)
		} else if name != hostCaller {
			c.Set(callerKey{}, name)
		}
	}
}

// caller is who the route's credential says is calling.
func caller(c *gin.Context) string {
	if name := c.GetString(callerKey{}); name != "" {
		return name
	}
	return hostCaller
}
