// Package daemon wires gaiad's parts together, starts and stops them in order, and serves their routes.
//
// wire.go builds, starts and stops every part. Each api_*.go file is one group of handlers, and
// routes.go joins their rows into the one route table. A daemon is starting, serving, draining or
// stopping; shutdown.go moves it from serving on. The package itself holds no lock.
package daemon

import (
	"context"
	"fmt"
	"io"
	"os"

	"gaiad/instance"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/logfile"
	"gaiad/internal/loopback"
)

// Run serves the home until ctx ends or the daemon is told to stop. It logs to the home's
// daemon.log and to console. If another daemon has the home, it returns instance.ErrRunning.
func Run(ctx context.Context, paths home.Paths, console *os.File) error {
	leaveStarter(paths)
	limits, err := readLifetime(paths)
	if err != nil {
		return err
	}
	owner, err := instance.Claim(ctx, paths)
	if err != nil {
		return err
	}
	defer owner.Release()
	logFile, err := logfile.Open(paths.Log())
	if err != nil {
		return fault.Errorf("cannot open the log: %w", err).Fix("fix the folder's permissions")
	}
	defer logFile.Close()
	listener, err := loopback.Listen(0)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", loopback.Host, err)
	}
	defer listener.Close()

	record := instance.NewRecord(loopback.Port(listener))
	record.GAIAVersion, _ = gaiapkg.Release(paths) // faulty settings are reported as a problem
	log, flush := withConsole(logFile, paths, console)
	defer flush()
	d := newDaemon(paths, record, events.NewJournal(log))
	defer d.endLife()
	if err := d.build(ctx); err != nil {
		return err
	}
	if err := d.start(listener, owner, limits); err != nil {
		return err
	}
	request := d.awaitShutdown(ctx)
	if _, err := owner.Check(context.WithoutCancel(ctx)); err == nil {
		d.followState()
	}
	d.stop(request)
	return nil
}

// withConsole adds the console to the log, unless a launcher has pointed it at the log already.
func withConsole(log io.Writer, paths home.Paths, console *os.File) (both io.Writer, flush func()) {
	logInfo, _ := os.Stat(paths.Log())
	if consoleInfo, err := console.Stat(); err != nil || os.SameFile(logInfo, consoleInfo) {
		return log, func() {}
	}
	unblocked := logfile.NewConsole(console)
	return io.MultiWriter(log, unblocked), unblocked.Close
}
