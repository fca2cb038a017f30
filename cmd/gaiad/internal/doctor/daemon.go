package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/instance"
	"gaiad/internal/build"
	"gaiad/internal/plain"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
	"gaiad/lemonade"
	"gaiad/packaging/service"
	"gaiad/packaging/shim"
)

const (
	probes      = 3 // a daemon on a loaded machine may miss one
	callTimeout = 15 * time.Second

	serverVariable = "LEMONADE_BASE_URL"
)

// elsewhere are the kinds of the daemon's problems that have a check of their own.
var elsewhere = []string{"lemonade", "model", "agent", "slot", "schedule"}

func (e *examination) checkDaemon(ctx context.Context) {
	for range probes {
		e.record, e.daemonErr = instance.Peek(ctx, e.paths)
		if !errors.Is(e.daemonErr, instance.ErrBusy) {
			break
		}
	}
	switch {
	case e.daemonErr == nil:
		e.askDaemon(ctx)
	case errors.Is(e.daemonErr, instance.ErrBusy):
		e.problem(finding("", e.daemonErr.Error(), run("gaiad restart --now")))
	case !e.daemonDown():
		e.problem(fromError(e.daemonErr))
	default:
		if e.record.PID != 0 {
			e.note(finding("", fmt.Sprintf("the last daemon (pid %d) ended without clearing up", e.record.PID), "`gaiad logs` may say why"))
		}
		e.saw("not running; it starts when it is needed")
	}
}

func (e *examination) daemonDown() bool { return errors.Is(e.daemonErr, instance.ErrNotRunning) }

func (e *examination) askDaemon(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	daemon := client.New(e.record.URL(), e.record.Token)
	status, err := daemon.Status(ctx)
	if err == nil && status.Version == "" {
		e.note(finding("", "the running daemon is GAIA's own, not gaiad", run("gaiad restart")+" to replace it"))
		e.saw("GAIA's own daemon, pid %d", status.PID)
		return
	}
	view, err := daemon.Overview(ctx)
	if err != nil {
		e.problem(finding("", fmt.Sprintf("the daemon (pid %d) cannot say what it is doing: %v", e.record.PID, err), run("gaiad restart")))
		return
	}
	e.daemon, e.view = daemon, &view
	if status.Version != build.Version {
		e.note(finding("", fmt.Sprintf("the daemon is gaiad %s, and this command is %s", status.Version, build.Version), run("gaiad restart")))
	}
	if ours, err := lemonade.Choose(e.paths); err == nil && ours.Source == client.SourceEnv && ours.BaseURL != view.Lemonade.ExternalURL {
		installed, _ := service.Find(e.paths)
		e.problem(finding(serverVariable, "the daemon was started without this shell's "+serverVariable,
			remedy.UseServer(ours.BaseURL, installed != nil)))
	}
	for _, problem := range append(view.Problems, silentServers(ctx, daemon, view)...) {
		if !slices.Contains(elsewhere, problem.Kind) {
			e.problem(Finding{Problem: problem})
		}
	}
	e.saw("gaiad %s, pid %d, up %s", status.Version, status.PID, plain.Seconds(status.UptimeSeconds))
}

func (e *examination) checkService(ctx context.Context) {
	status := service.Inspect(ctx, e.paths)
	for _, err := range status.Errors {
		e.problem(fromError(err))
	}
	e.saw("%s", strings.ReplaceAll(string(status.State), "-", " "))
	if status.Installed {
		e.checkServiceServer(status)
	}
}

// checkServiceServer warns of a difference in the model server, for which GAIA's apps shut the daemon down.
func (e *examination) checkServiceServer(status service.Status) {
	const effect = ", and a GAIA app that differs from the daemon in that shuts it down"
	shell, _ := lemonade.Choose(e.paths)
	saved, _ := settings.NormalizeURL(shell.Config.LemonadeBaseURL)
	switch {
	case status.Environment[serverVariable] != "":
		e.note(finding(serverVariable, "the login service sets "+serverVariable+effect, run("gaiad service install")))
	case shell.Source == client.SourceEnv && (shell.Config.LemonadeMode != settings.ModeExternal || saved != shell.BaseURL):
		e.note(finding(serverVariable, "this shell sets "+serverVariable+", which the login service lacks"+effect,
			"unset it, or "+remedy.UseServer(shell.BaseURL, true)))
	}
}

func (e *examination) checkShim(context.Context) {
	statuses, err := shim.List(e.paths)
	if err != nil {
		e.problem(fromError(err))
		return
	}
	if gaia, err := e.python(); err == nil && !slices.ContainsFunc(statuses, func(s shim.Status) bool { return s.File == gaia.File }) {
		if gaia.State != shim.NotInstalled {
			statuses = append(statuses, gaia)
		} else if gaia.Package != "" {
			e.note(finding(gaia.Python, "GAIA in "+gaia.Python+" starts its own daemon when none runs", installShim(gaia)))
		}
	}
	var active []string
	for _, status := range statuses {
		if e.checkOneShim(status) {
			active = append(active, status.Python)
		}
	}
	e.saw("not installed")
	if len(active) > 0 {
		e.saw("gaiad is started by %s", strings.Join(active, ", "))
	}
}

func (e *examination) checkOneShim(status shim.Status) (active bool) {
	found := finding(status.Python, status.Python+" starts GAIA's own daemon: ", installShim(status))
	if _, err := os.Stat(status.Python); err != nil {
		e.note(finding(status.Python, status.Python+" had a shim, and has gone", "if GAIA is elsewhere now, "+run("gaiad shim install")))
		return false
	}
	switch status.State {
	case shim.Active:
		return true
	case shim.NotInstalled:
		found.Cause += "its shim has been deleted"
	case shim.ProgramGone:
		found.Cause += "its shim names " + status.Program + ", which has gone"
	case shim.Unreadable:
		found.Cause += status.File + " is not a shim that you installed"
		found.Fix = run(remedy.MoveAside(status.File)) + ", then " + found.Fix
	}
	e.problem(found)
	return false
}

func installShim(status shim.Status) string {
	return run("gaiad shim install --python " + remedy.Quote(status.Python))
}

// silentServers waits for the added servers, as the overview does not.
func silentServers(ctx context.Context, daemon *client.Client, view client.Overview) (problems []client.Problem) {
	if len(view.Servers) == 0 {
		return nil
	}
	list, _ := daemon.Servers(ctx) // the overview has reported any fault in their file
	for _, server := range list.Servers {
		if server.Problem != nil {
			problems = append(problems, *server.Problem)
		}
	}
	return problems
}
