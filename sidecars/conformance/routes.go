package conformance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"

	"github.com/google/uuid"

	"gaiad/internal/contract"
	"gaiad/internal/fault"
	"gaiad/internal/secret"
)

var contractVersion = regexp.MustCompile(`^\d+\.\d+$`)

func (p *probe) version(ctx context.Context) error {
	_, reply, err := p.fetch(ctx, get("/version").with(noToken), http.StatusOK)
	if err != nil {
		return fmt.Errorf("with no token, %w", err)
	}
	if claimed := valueOf[string](reply, "apiVersion"); !contractVersion.MatchString(claimed) {
		return fmt.Errorf(`"apiVersion" must be two whole numbers in a string, such as "2.6", found %q`, claimed)
	}
	return reply.has(field{"agentVersion", text})
}

func (p *probe) relayedVersion(ctx context.Context) error {
	_, reply, err := p.fetch(ctx, get(p.prefix+"/version").with(noToken), http.StatusOK)
	if err != nil {
		return fmt.Errorf("with no token, %w", err)
	}
	if claimed := valueOf[string](reply, "apiVersion"); claimed != p.contract {
		return fmt.Errorf(`"apiVersion" is %q here, and %q at /version`, claimed, p.contract)
	}
	if reply.has(field{"agentVersion", text}) == nil { // the email agent's form; clients read neither
		return nil
	}
	return reply.has(field{"version", text}, field{"agent", text})
}

func (p *probe) foreignHost(ctx context.Context) error {
	return p.refusesEverywhere(ctx, "Host: agent.invalid", func(r *http.Request) { r.Host = "agent.invalid" }, http.StatusBadRequest)
}

func (p *probe) foreignOrigin(ctx context.Context) error {
	from := func(origin string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set("Origin", origin) }
	}
	if _, _, err := p.fetch(ctx, get("/health").with(from("http://localhost:4200")), http.StatusOK); err != nil {
		return fmt.Errorf("with a loopback Origin, %w", err)
	}
	const lookalike = "http://localhost.agent.invalid"
	return p.refusesEverywhere(ctx, "Origin: "+lookalike, from(lookalike), http.StatusForbidden)
}

// refusesEverywhere tries an open route and a private one. The empty query can start no run.
func (p *probe) refusesEverywhere(ctx context.Context, how string, edit func(*http.Request), status int) error {
	return cmp.Or(
		p.refuses(ctx, how, get("/health").with(edit), status),
		p.refuses(ctx, how, post(p.prefix+"/query", "{}").with(edit), status),
	)
}

func (p *probe) badTokens(ctx context.Context) error {
	wrongToken := func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+secret.New()) }
	for _, c := range []call{get(p.prefix + "/init"), post(p.prefix+"/query", "{}"), post(p.runPath(uuid.NewString(), "cancel"), "")} {
		if err := cmp.Or(
			p.refuses(ctx, "no token", c.with(noToken), http.StatusUnauthorized),
			p.refuses(ctx, "a wrong token", c.with(wrongToken), http.StatusUnauthorized),
		); err != nil {
			return err
		}
	}
	return nil
}

func (p *probe) readiness(ctx context.Context) error {
	status, reply, err := p.fetch(ctx, get(p.prefix+"/init"), http.StatusOK, http.StatusServiceUnavailable)
	if err != nil {
		return err
	}
	lemonade, model := valueOf[object](reply, "lemonade"), valueOf[object](reply, "model")
	if err := cmp.Or(
		reply.has(field{"ready", boolean}, field{"lemonade", nested}, field{"model", nested}),
		lemonade.has(field{"reachable", boolean}, field{"compatible", booleanOrNull}),
		model.has(field{"id", text}, field{"present", boolean}),
	); err != nil {
		return err
	}
	ready := valueOf[bool](reply, "ready")
	usable := valueOf[bool](lemonade, "reachable") && valueOf[bool](model, "present") && string(lemonade["compatible"]) != "false"
	switch {
	case ready != (status == http.StatusOK):
		return fmt.Errorf(`it answered %d with "ready": %t; ready is 200, and not ready is 503`, status, ready)
	case ready && !usable:
		return errors.New(`it is "ready", yet clients go by "reachable", "compatible" and "present", and would refuse it`)
	case !ready:
		return remark("it is not ready: " + cmp.Or(valueOf[string](reply, "hint"), "it gives no hint"))
	}
	return nil
}

func (p *probe) badQueries(ctx context.Context) error {
	runID := uuid.NewString()
	for _, bad := range []struct{ how, body string }{
		{`no "query"`, `{"run_id": "` + runID + `", "context": []}`},
		{`an empty "query"`, `{"query": "", "run_id": "` + runID + `", "context": []}`},
		{`a "run_id" that is not a UUID`, `{"query": "Hi", "run_id": "first", "context": []}`},
		{`no "context"`, `{"query": "Hi", "run_id": "` + runID + `"}`},
		{"an unknown field", `{"query": "Hi", "run_id": "` + runID + `", "context": [], "no_such_field": 1}`},
	} {
		if err := p.refuses(ctx, bad.how, post(p.prefix+"/query", bad.body), http.StatusUnprocessableEntity); err != nil {
			return err
		}
	}
	return nil
}

func (p *probe) runPath(runID, verb string) string { return p.prefix + "/query/" + runID + "/" + verb }

func unknownRun(verb, body string) func(*probe, context.Context) error {
	return func(p *probe, ctx context.Context) error {
		if err := p.hasRunRoute(ctx, verb); err != nil {
			return err
		}
		return p.refuses(ctx, "an unknown run", post(p.runPath(uuid.NewString(), verb), body), http.StatusNotFound)
	}
}

// hasRunRoute keeps the 404 of a missing route from passing for that of an unknown run.
func (p *probe) hasRunRoute(ctx context.Context, verb string) error {
	served, err := contract.ServesRunRoute(ctx, p.baseURL, p.token, p.id, verb)
	if err == nil && !served {
		return fault.Errorf("POST %s answers as a route that does not exist", p.runPath("RUN", verb)).
			Fix("serve it, with a 404 of its own for an unknown run")
	}
	return err
}

func (p *probe) respond(ctx context.Context) error {
	err := unknownRun("respond", `{"request_id": "q1", "value": "yes"}`)(p, ctx)
	if err != nil && unknownRun("respond", `{"request_id": "q1", "response": "yes"}`)(p, ctx) == nil {
		return remark(`it takes the answer only as "response", as early flagships do; GAIA's terminal UI sends "value"`)
	}
	return err
}

// listing checks a route that shows what the agent has.
func listing(route, name string, kind kind) func(*probe, context.Context) error {
	return func(p *probe, ctx context.Context) error {
		status, reply, err := p.fetch(ctx, get(p.prefix+"/"+route), http.StatusOK)
		if status == http.StatusNotFound {
			return fault.Errorf("%w", err).Fix("serve it, or claim a lower apiVersion than %s", p.contract)
		}
		return cmp.Or(err, reply.has(field{name, kind}))
	}
}
