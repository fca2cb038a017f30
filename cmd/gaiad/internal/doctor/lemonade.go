package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/client/problem"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/remedy"
	"gaiad/internal/secret"
	"gaiad/internal/settings"
	"gaiad/internal/version"
	"gaiad/lemonade"
	"gaiad/lemonade/setup"
)

// wrongVersion is the subject of a problem with a Lemonade that works.
const wrongVersion = "version"

func (e *examination) checkLemonade(ctx context.Context) {
	if e.view != nil {
		e.server = e.view.Lemonade
	} else {
		e.server = lemonade.Standalone(e.paths).Status(ctx)
	}
	own := e.server.Embedded
	switch _, err := lemonade.Choose(e.paths); {
	case err != nil, e.server.ConfigError != "", e.failedOn("config", e.paths.Config):
		e.skip("the settings do not say which server is in use")
	case e.failedOn("daemon", serverVariable):
		e.skip("the daemon uses another server than this shell")
	case e.checkForgottenServer():
		return
	case e.server.ExternalURL != "":
		e.checkExternal(ctx)
	case own.State == client.LemonadeNotInstalled:
		e.problem(finding("", "Lemonade is not installed", run("gaiad init")+", with --lemonade-url URL for a server that you already have"))
	default:
		e.checkOwn()
	}
}

func (e *examination) checkOwn() {
	own := e.server.Embedded
	running, _ := lemonade.Own(e.paths)
	problems := e.reported("lemonade")
	if own.State == client.LemonadeUnresponsive && e.view == nil {
		problems = append(problems, finding("", "Lemonade is not answering", "if that lasts, "+run("gaiad lemonade stop")))
	}
	for _, found := range problems {
		found.Cause, found.QuotesLog = secret.Mask(found.Cause, running.Key), true
		e.problem(found)
	}
	if len(own.Installed) == 0 {
		e.problem(finding("", "Lemonade still runs, but its program has been deleted", run("gaiad lemonade install")))
		return
	}
	e.checkVersion()
}

// checkVersion is a problem only where the installed GAIA refuses the version that serves.
func (e *examination) checkVersion() {
	own, gaia := e.server.Embedded, gaiapkg.Find(e.paths)
	serving := own.Version
	if serving == "" && slices.Contains(own.Installed, own.WantedVersion) {
		serving = own.WantedVersion
	}
	serving = cmp.Or(serving, own.Installed[0])
	e.saw("%s, %s", serving, own.State)

	var found Finding
	switch {
	case own.VersionNote != "":
		found = finding("", own.VersionNote, cmp.Or(own.VersionFix, "wait for that"))
	case own.WantedBy == "lemonade_version" && len(gaia.Digests()) > 0 && gaia.Lemonade != serving:
		found = finding("", fmt.Sprintf("lemonade_version names %s, and GAIA's own commands want exactly %s", serving, gaia.Lemonade),
			run("gaiad config unset lemonade_version"))
	case version.Compare(serving, gaia.MinLemonade) < 0:
		found = finding("", "Lemonade "+serving+" serves", run("gaia init"))
	default:
		return
	}
	found.Subject = wrongVersion
	if version.Compare(serving, gaia.MinLemonade) >= 0 {
		e.note(found)
		return
	}
	found.Cause = fmt.Sprintf("GAIA %s refuses a Lemonade older than %s: %s", gaia.Version, gaia.MinLemonade, found.Cause)
	e.problem(found)
}

func (e *examination) checkExternal(ctx context.Context) {
	address := e.server.ExternalURL
	server, err := lemonade.Locate(e.paths)
	if err != nil && !errors.Is(err, lemonade.ErrStopped) {
		e.problem(fromError(err))
		return
	}
	if server.BaseURL != address { // the key is the daemon's alone
		e.note(finding("", "the daemon uses "+address+", which this shell does not name", "to use this shell's server, "+run("gaiad restart")))
		e.skip("the daemon was given another server than this shell")
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if _, err := server.Models(ctx); err != nil {
		e.problem(Finding{Problem: problem.OfServer(address, err)})
	} else {
		for _, found := range e.reported("lemonade") { // the daemon may have another key or proxy than this shell
			found.Cause = "for the daemon, " + found.Cause
			found.Fix = "to give it this shell's key and proxy, " + run("gaiad restart")
			if found.Subject == address {
				e.problem(found)
			}
		}
	}
	e.saw("external, at %s", address)
}

// serverWorks is false if whatever needs a model is bound to fail for a cause that is known already.
func (e *examination) serverWorks() bool {
	return !e.skipped("lemonade") &&
		!slices.ContainsFunc(e.Problems, func(found Finding) bool { return found.Check == "lemonade" && found.Subject != wrongVersion })
}

func (e *examination) checkModel(ctx context.Context) {
	e.inspectModels(ctx)
	if !e.serverWorks() || e.failed("model") { // that is the root cause
		return
	}
	for _, found := range e.reported("model") {
		e.problem(found)
	}
}

func (e *examination) inspectModels(ctx context.Context) {
	choices, err := settings.LoadChoices(e.paths.Config)
	if err != nil || !e.serverWorks() {
		e.skip("there is no model server to ask")
		return
	}
	server, err := lemonade.Locate(e.paths)
	if own := e.server.Embedded; err != nil || (!server.External && own.State != client.LemonadeRunning) {
		if len(own.Backends) == 0 {
			e.note(finding("", "Lemonade has no backend yet, so the first load will download one", run("gaiad init")))
		}
		e.skip("Lemonade is " + own.State)
		if own.State == client.LemonadeStopped {
			e.skip("Lemonade is stopped; to check its models, " + run("gaiad lemonade start") + " first")
		}
		return
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := setup.Inspect(ctx, server, choices)
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		e.skip("the server is too busy to list its models")
	case err != nil:
		e.problem(fromError(err))
	default:
		e.judgeModels(found, choices.Profile)
	}
}

func (e *examination) judgeModels(found setup.Inspection, profile string) {
	initialise := run("gaiad init")
	if slices.Contains(setup.ProfileNames(), profile) && profile != "mcp" {
		initialise = run("gaiad init --profile " + profile)
	}
	switch {
	case found.NoBackend != nil:
		missing := fromError(found.NoBackend)
		missing.Fix = run("gaiad init") + " and " + missing.Fix
		e.problem(missing)
	case found.Chat == "" && found.NotLemonade:
		e.problem(finding("", "the model server lists no chat model",
			"add one there, or use GAIA's own server with `gaiad init --gaia-lemonade`"))
	case found.Chat == "":
		e.problem(finding("", "no chat model is downloaded", initialise))
	case !found.ChatKnown:
		unknown := finding(found.Chat, "default_model is "+found.Chat+", which the server does not list",
			"choose one from `gaiad models list`, or leave the choice to gaiad with `gaiad config unset default_model`")
		if found.NotLemonade { // such a server may take names that it does not list
			e.note(unknown)
		} else {
			e.problem(unknown)
		}
	case !found.ChatReady:
		e.problem(finding(found.Chat, "the chat model "+found.Chat+" is not downloaded", run("gaiad models pull "+remedy.Quote(found.Chat))))
	}
	if e.failed("model") {
		return
	}
	for _, spec := range found.Backends {
		e.note(finding(spec, "the backend "+spec+" is not installed, so the first load will download it",
			run("gaiad lemonade install-backend "+remedy.Quote(spec))))
	}
	if found.GPUAdvice != nil {
		e.note(fromError(found.GPUAdvice))
	}
	if len(found.Models) > 0 {
		e.note(finding("",
			fmt.Sprintf("the %s profile also has %s, not yet downloaded", profile, strings.Join(found.Models, " and ")), initialise))
	}
	e.saw("%s", found.Chat)
	if e.server.ExternalURL == "" && len(e.server.Embedded.Backends) > 0 {
		e.saw("%s; backends: %s", found.Chat, strings.Join(e.server.Embedded.Backends, ", "))
	}
}
