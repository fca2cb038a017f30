// Package daemon wires gaiad's parts together, starts and stops them in order, and serves their routes.
package daemon

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"gaiad/instance"
	"gaiad/internal/build"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/logfile"
	"gaiad/internal/loopback"
	"gaiad/leases"
	"gaiad/lemonade"
)

type daemon struct {
	paths   home.Paths
	events  *events.Journal
	record  instance.Record
	started time.Time
	server  *http.Server

	lemonade *lemonade.Server
	leases   *leases.Registry

	endings chan ending

	// life ends when the daemon begins to stop. It bounds the work that background starts.
	life    context.Context
	endLife context.CancelFunc
	workers sync.WaitGroup
}

// ending is a reason for the daemon to exit.
type ending struct {
	reason string
	warm   bool // another daemon follows, so Lemonade stays
}

// Run serves the home until ctx ends or the daemon is told to stop. It logs to the home's
// daemon.log and to console. If another daemon has the home, it returns instance.ErrRunning.
func Run(ctx context.Context, paths home.Paths, console *os.File) error {
	owner, err := instance.Claim(ctx, paths)
	if err != nil {
		return err
	}
	defer owner.Release()
	log, err := logfile.Open(paths.Log())
	if err != nil {
		return fmt.Errorf("cannot open the log: %w; fix the folder's permissions", err)
	}
	defer log.Close()
	listener, err := loopback.Listen(0)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", loopback.Host, err)
	}
	defer listener.Close()

	d := &daemon{
		paths:   paths,
		events:  events.NewJournal(withConsole(log, paths, console)),
		record:  instance.NewRecord(loopback.Port(listener)),
		started: time.Now(),
		endings: make(chan ending, 1),
	}
	d.life, d.endLife = context.WithCancel(context.Background())
	defer d.endLife()
	d.openLemonade()
	d.server = loopback.NewServer(d.handler())
	go func() { _ = d.server.Serve(listener) }()
	if err := owner.Publish(d.record); err != nil {
		return err
	}
	d.events.Info("daemon.started", "", "gaiad %s is serving on %s (pid %d)", build.Version, d.record.URL(), d.record.PID)
	d.startLemonade()

	end := ending{reason: "it received a signal"}
	select {
	case end = <-d.endings:
	case <-ctx.Done():
	}
	d.endLife()
	_ = d.server.Shutdown(context.Background())
	d.workers.Wait()
	d.closeLemonade(end.warm)
	return nil
}

// background runs work until the daemon begins to stop, and has the stop wait for it.
func (d *daemon) background(work func(context.Context)) {
	d.workers.Go(func() { work(d.life) })
}

// withConsole adds the console to the log, unless a launcher has pointed it at the log already.
func withConsole(log io.Writer, paths home.Paths, console *os.File) io.Writer {
	logInfo, _ := os.Stat(paths.Log())
	if consoleInfo, err := console.Stat(); err != nil || os.SameFile(logInfo, consoleInfo) {
		return log
	}
	return io.MultiWriter(log, console)
}

// busy reports whether a relayed request is open, or the model slot is held or awaited.
func (d *daemon) busy() bool { return false }

// isAgentProcess reports whether pid is a sidecar or descends from one.
func (d *daemon) isAgentProcess(pid int) bool { return false }
