package doctor

import (
	"context"
	"fmt"
	"os"

	"gaiad/internal/gaiapkg"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/lemonade"
)

// checkReach looks for the model where GAIA's own programs would, and wakes nothing.
func (e *examination) checkReach(ctx context.Context) {
	port, leftAlone := lemonade.LastingPort(e.paths)
	switch {
	case gaiapkg.Find(e.paths).Version == "":
		e.skip("GAIA's programs are not installed")
	case !e.serverWorks():
		e.skip("there is no model server to reach")
	case port == 0:
		e.saw("GAIA's programs find the server by themselves")
	case os.Getenv(serverVariable) != "" && os.Getenv("GAIA_LEMONADE_EMBEDDED") != "1":
		e.saw("GAIA's programs follow %s", serverVariable)
	default:
		e.checkLastingPort(ctx, port, leftAlone)
	}
}

func (e *examination) checkLastingPort(ctx context.Context, port int, leftAlone error) {
	var live struct{ Gaiad bool }
	err := loopback.GetJSON(ctx, callTimeout, loopback.URL(port)+"/live", "", &live)
	looks := fmt.Sprintf("GAIA's programs look for Lemonade only on port %d", port)
	switch {
	case err == nil && live.Gaiad && e.daemon != nil && e.listensOn(ctx, port):
		e.saw("GAIA's programs reach the model on port %d", port)
	case err == nil:
		e.note(finding("", looks+", where another server answers with its own models", "to give them gaiad's, stop it and "+run("gaiad restart")))
		e.saw("GAIA's programs use another server, on port %d", port)
	case !loopback.IsDialError(err):
		e.problem(finding("", looks+", and get none there: "+err.Error(), "stop the program on that port, and "+run("gaiad restart")))
	case leftAlone != nil:
		found := fromError(leftAlone)
		found.Cause = looks + ", where nothing answers: " + found.Cause
		e.problem(found)
	case e.daemon == nil:
		e.problem(finding("", looks+", where gaiad answers only while it runs",
			run("gaiad start")+", or `gaiad service install` to start it at login"))
	default:
		e.problem(finding("", looks+", where nothing answers", run("gaiad restart")))
	}
}

// listensOn tells this home's daemon from another's. It passes where the system does not say.
func (e *examination) listensOn(ctx context.Context, port int) bool {
	listens, err := proc.Identify(e.record.PID).ListensOn(ctx, port)
	return listens || err != nil
}
