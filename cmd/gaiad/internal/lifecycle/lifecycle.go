// Package lifecycle starts, stops, restarts, installs and removes a home's daemon, for the commands.
// It decides what happens and in which order, and leaves the wording of results to them.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os/exec"
	"time"

	"gaiad/client"
	"gaiad/daemon"
	"gaiad/docs"
	"gaiad/instance"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/logfile"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
	"gaiad/internal/resume"
	"gaiad/internal/safefile"
	"gaiad/packaging/service"
)

// DefaultDrain is how long a restart gives work in flight.
const DefaultDrain = 30 * time.Second

// Home is the daemon of one home.
type Home struct {
	Paths   home.Paths
	Program string                           // the gaiad to start
	Note    func(format string, args ...any) // tells a person something that they did not ask for
}

// Started is a daemon that answers.
type Started struct {
	instance.Record
	Launched bool // by this call
}

// Start starts the daemon, unless it is running.
func (h Home) Start(ctx context.Context) (Started, error) {
	record, launched, err := instance.Start(ctx, h.Paths, h.launch)
	return Started{record, launched}, err
}

// launch goes through the login service if the home has one. If that cannot be used, the user still gets a daemon.
func (h Home) launch(ctx context.Context) (exited <-chan error, err error) {
	installed, err := service.Find(h.Paths)
	if installed != nil {
		exited, err = installed.Launch(ctx)
		if err == nil && home.Real(installed.Program()) != home.Real(h.Program) {
			h.Note("The login service runs %s. To have it run this binary, run `gaiad service install`.", installed.Program())
		}
		if err == nil || ctx.Err() != nil {
			return exited, err
		}
	}
	if err != nil {
		h.Note("Starting gaiad outside the login service, which cannot be used: %v", err)
	}
	return instance.Spawn(h.Paths, h.Program)(ctx)
}

// Stopped is what a stop found running.
type Stopped struct {
	PID      int  // of the daemon; 0 if there was none
	Lemonade bool // a daemon that had died had left it
}

// Stop ends the daemon and whatever a dead one left, and keeps the login service from bringing it back.
func (h Home) Stop(ctx context.Context) (stopped Stopped, err error) {
	stopped.PID, err = instance.Stop(ctx, h.Paths, 0, askToStop)
	if err != nil {
		return stopped, err
	}
	if installed, _ := service.Find(h.Paths); installed != nil {
		if err := installed.Halt(ctx); err != nil {
			h.Note("The login service could not be told of the stop, and would bring back a daemon that had crashed: %v", err)
		}
	}
	stopped.Lemonade, err = daemon.StopLeftovers(ctx, h.Paths)
	return stopped, err
}

func askToStop(ctx context.Context, record instance.Record) error {
	_, err := client.New(record.URL(), record.Token).Shutdown(ctx)
	return err
}

// Connect returns a client of the daemon, after starting it if need be.
func (h Home) Connect(ctx context.Context) (*client.Client, error) {
	if _, err := h.Start(ctx); err != nil {
		return nil, err
	}
	daemon, err := client.Attach(ctx)
	if err == nil {
		daemon.RefuseUnknown(ctx, docs.OpenAPITag)
	}
	return daemon, err
}

// Restart has the running daemon, if any, finish its work and exit with Lemonade left running, and starts the next.
func (h Home) Restart(ctx context.Context, drain time.Duration) (Started, error) {
	if err := h.checkSuccessor(ctx); err != nil {
		return Started{}, fmt.Errorf("nothing was restarted, as a new daemon could not start: %w", err)
	}
	_, err := instance.Stop(ctx, h.Paths, drain, func(ctx context.Context, record instance.Record) error {
		return h.askToHandOver(ctx, record, drain)
	})
	if ctx.Err() != nil {
		h.Note("The daemon still exits when its work is done. Run `gaiad start` to bring it back.")
	}
	if err != nil {
		return Started{}, err
	}
	// Once the old daemon has gone, Ctrl+C must not leave the home without one.
	return h.Start(context.WithoutCancel(ctx))
}

// checkSuccessor tries what a new daemon needs, while the old one can still stay.
func (h Home) checkSuccessor(ctx context.Context) error {
	if err := h.checkHostDir(); err != nil {
		return fault.Errorf("%w", err).Fix("free some disk space, or fix the permissions in %s", h.Paths.Host)
	}
	installed, _ := service.Find(h.Paths)
	if installed == nil {
		return daemon.CheckEnvironment(h.Paths)
	}
	// The service has its own variables, which were checked when it was installed. Without its program, ours is started.
	err := exec.CommandContext(ctx, installed.Program(), "version").Run()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.Errorf("the login service's program %s does not run: %w", installed.Program(), err).Fix("run `gaiad service install`")
	}
	return nil
}

func (h Home) checkHostDir() error {
	const needed = 64 << 10 // the record, the list of agents and their secrets, with room to spare
	if err := h.Paths.MakeHost(); err != nil {
		return err
	}
	probe := h.Paths.InHost("restart-check.tmp")
	if err := errors.Join(safefile.Write(probe, make([]byte, needed)), safefile.Remove(probe)); err != nil {
		return err
	}
	log, err := logfile.Append(h.Paths.Log())
	if err != nil {
		return err
	}
	return log.Close()
}

func (h Home) askToHandOver(ctx context.Context, record instance.Record, drain time.Duration) error {
	old := client.New(record.URL(), record.Token)
	status, _ := old.Status(ctx)
	queue, _ := old.Queue(ctx)
	if drain > 0 && (status.RelayedTurns > 0 || queue.Active != nil) {
		h.Note("Waiting up to %s for work in flight; `gaiad restart --now` does not wait.", plain.Duration(drain))
	}
	_, err := old.Handover(ctx, client.HandoverRequest{DrainSeconds: new(drain.Seconds())})
	if client.StatusOf(err) != http.StatusNotFound {
		return err
	}
	// GAIA's own daemon can only stop, and leaves no list of its agents.
	if err := h.saveRunningAgents(ctx, old); err != nil {
		h.Note("Its agents will not come back by themselves: %v", err)
	}
	return askToStop(ctx, record)
}

func (h Home) saveRunningAgents(ctx context.Context, old *client.Client) error {
	list, err := old.Agents(ctx)
	if err != nil {
		return err
	}
	modes := map[string]string{}
	for _, agent := range list.Agents {
		if agent.State == "running" && agent.Mode != nil {
			modes[agent.ID] = *agent.Mode
		}
	}
	return resume.Save(h.Paths, modes)
}

// Killed is a daemon of any home, and what KillOrphans did about it.
type Killed struct {
	instance.Sighting
	Err error // it is an orphan that would not end
}

// KillOrphans lists every daemon on the machine, and ends those whose home has gone.
func KillOrphans() (daemons []Killed, err error) {
	found, err := instance.Survey()
	for _, sighting := range found {
		killed := Killed{Sighting: sighting}
		if sighting.Orphaned {
			killed.Err = proc.Stop(0, sighting.Process)
		}
		daemons = append(daemons, killed)
	}
	return daemons, err
}
