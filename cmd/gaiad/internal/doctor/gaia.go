package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"gaiad/internal/gaiapkg"
	"gaiad/internal/remedy"
	"gaiad/internal/secret"
	"gaiad/lemonade"
)

func (e *examination) checkGAIA(context.Context) {
	support := fmt.Sprintf("gaiad supports %s to %s, and has been run with 0.23 and 0.25.1", gaiapkg.Oldest, gaiapkg.Newest)
	switch installed := gaiapkg.Find(e.paths); {
	case installed.Version == "":
		e.saw("no Python package; %s", support)
	case installed.Supported():
		e.saw("%s; %s", installed.Version, support)
	default:
		e.note(finding(installed.Dir, "GAIA "+installed.Version+" is installed, and "+support, "upgrade the older of the two"))
		e.saw("%s", installed.Version)
	}
}

// checkForgottenServer reports whether config.json has lost the external server.
func (e *examination) checkForgottenServer() bool {
	address, keyStored := lemonade.Forgotten(e.paths)
	if address == "" {
		return false
	}
	fix := run("gaiad init --lemonade-url " + remedy.Quote(address))
	if keyStored {
		fix += ", after `gaiad config set lemonade_base_url " + remedy.Quote(address) +
			"` and `gaiad config set lemonade_api_key_stored true` to use its stored key"
	}
	e.problem(finding(address, "the external server "+address+" is no longer in "+e.paths.Config+
		": GAIA 0.23's `gaia config set` rewrites that file with only the keys that it knows",
		fix+"; or to stay with GAIA's own, "+run("gaiad init --gaia-lemonade")))
	return true
}

// checkAnswers does not take a working model server as proof that an agent can reach it.
func (e *examination) checkAnswers(ctx context.Context) {
	agents := slices.DeleteFunc(slices.Clone(e.agents.Verified), func(id string) bool {
		return (id != "gaia" && id != "email") || e.failedOn("agents", id)
	})
	switch {
	case len(agents) == 0:
		e.skip("none of GAIA's agents is there to test")
	case !e.options.TestAgents:
		e.skip("`gaiad doctor` tests the agents")
	case e.failed("model") || !e.serverWorks():
		e.skip("the agents cannot be tested without a model")
	case e.daemon == nil || e.skipped("model"):
		e.skip("the agents were not tested; to test them, " + run("gaiad lemonade start") + " first")
	case e.view.Slot.Active != nil:
		e.skip("the agents were not tested, as the model is in use")
	default:
		e.testAgents(ctx, agents)
	}
}

func (e *examination) testAgents(ctx context.Context, agents []string) {
	var passed []string
	for _, id := range agents {
		verified, err := e.daemon.VerifyAgent(ctx, id)
		if err != nil {
			found := fromError(err)
			found.Subject, found.Cause, found.QuotesLog = id, secret.Mask(found.Cause), true
			e.problem(found)
		}
		passed = append(passed, id+" by "+verified.By)
	}
	e.saw("tested %s", strings.Join(passed, ", "))
}
