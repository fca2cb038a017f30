// Package daemon wires gaiad's parts together, starts and stops them in order, and serves their routes.
package daemon

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/broker"
	"gaiad/custody"
	"gaiad/daemon/internal/modelproxy"
	"gaiad/instance"
	"gaiad/internal/build"
	"gaiad/internal/events"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/logfile"
	"gaiad/internal/loopback"
	"gaiad/leases"
	"gaiad/lemonade"
	"gaiad/relay"
	"gaiad/scheduler"
	"gaiad/sidecars"
	"gaiad/sidecars/connections"
	"gaiad/sidecars/hub"
)

type daemon struct {
	paths   home.Paths
	events  *events.Journal
	record  instance.Record
	started time.Time
	server  *http.Server

	agents      *sidecars.Supervisor
	broker      *broker.Broker
	relay       *relay.Relay
	lemonade    *lemonade.Server
	leases      *leases.Registry
	hub         *hub.Installer
	connections *connections.Forwarder
	deliveries  sync.WaitGroup // of keys and tokens, to processes that have just started
	custody     *custody.Store
	scheduler   *scheduler.Scheduler
	openAI      *openAIPort
	modelProxy  *modelproxy.Proxy

	observation observation

	endings    chan ending
	restarting atomic.Bool
	used       atomic.Bool // work has ended since the last lifetime check

	// life ends when the daemon begins to stop. It bounds the work that background starts.
	life    context.Context
	endLife context.CancelFunc
	workers sync.WaitGroup
}

// Run serves the home until ctx ends or the daemon is told to stop. It logs to the home's
// daemon.log and to console. If another daemon has the home, it returns instance.ErrRunning.
func Run(ctx context.Context, paths home.Paths, console *os.File) error {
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
		return fmt.Errorf("cannot open the log: %w; fix the folder's permissions", err)
	}
	defer logFile.Close()
	listener, err := loopback.Listen(0)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", loopback.Host, err)
	}
	defer listener.Close()

	d := &daemon{
		paths: paths, events: events.NewJournal(withConsole(logFile, paths, console)),
		record: instance.NewRecord(loopback.Port(listener)), started: time.Now(), endings: make(chan ending, 4),
	}
	d.record.GAIAVersion, _ = gaiapkg.Release(paths) // faulty settings are reported as a problem
	d.life, d.endLife = context.WithCancel(context.Background())
	defer d.endLife()
	if err := d.open(ctx); err != nil {
		return err
	}
	d.server = d.newServer(d.handler())
	go func() { _ = d.server.Serve(listener) }()
	d.resumeAgents() // first, so that the relay never finds them missing
	if err := owner.Publish(d.record); err != nil {
		d.agents.Close("gaiad could not start")
		return err
	}
	d.start()
	d.background(func(ctx context.Context) { d.watchLifetime(ctx, owner, limits) })
	d.stop(d.awaitEnding(ctx))
	return nil
}

// open builds the parts. It runs before the record is published, so it does nothing slow
// but end the sidecars of a daemon that died.
func (d *daemon) open(ctx context.Context) (err error) {
	d.openObservation()
	d.broker = broker.New(d.events, d.workEnded)
	d.agents, err = sidecars.New(sidecars.Options{
		Paths: d.paths, Events: d.events, DaemonURL: d.record.URL(),
		OnReady: d.forwardTokens, OnExit: d.broker.Evict,
	})
	if err != nil {
		return err
	}
	if err := sidecars.Reap(ctx, d.paths, d.events); err != nil {
		d.events.Warn("agent.survived", "", "%v", err)
	}
	d.relay = relay.New(relay.Options{
		Agents: relayAgents{d.agents}, Events: d.events, ToolTimeout: os.Getenv("GAIA_AGENT_TOOL_TIMEOUT"), OnIdle: d.workEnded,
	})
	d.openLemonade()
	d.modelProxy = modelproxy.New(modelproxy.Options{AgentOf: d.agents.OwnerOfModelKey, Wake: d.wakeServer, Hold: d.leases.Hold})
	d.openHub()
	d.openCustody()
	d.openScheduler()
	d.openOpenAI()
	return d.openConnections()
}

// start begins the work that nobody asked for.
func (d *daemon) start() {
	d.events.Info("daemon.started", "", "gaiad %s is serving on %s (pid %d)", build.Version, d.record.URL(), d.record.PID)
	d.startLemonade()
	d.startConnections()
	d.startOwnAgents()
	d.startScheduler()
	d.startOpenAI()
}

// stop ends the parts: first those that clients wait on, so that each is told why, then the processes.
func (d *daemon) stop(end ending) {
	d.events.Info("daemon.stopping", "", "gaiad is stopping: %s", end.reason)
	if end.resume {
		d.saveRunningAgents()
	}
	d.endLife()
	d.broker.Drain()
	d.closeOpenAI()
	d.relay.Close()
	d.closeHub()
	d.agents.Close("gaiad is stopping")
	d.broker.Close()
	closeServer(d.server)
	d.workers.Wait()
	d.scheduler.Close(end.resume)
	d.closeCustody()
	d.closeLemonade(end.keepLemonade)
	d.deliveries.Wait()
	d.events.Info("daemon.stopped", "", "gaiad has stopped")
}

// background runs work until the daemon begins to stop, and has the stop wait for it.
func (d *daemon) background(work func(context.Context)) {
	d.workers.Go(func() { work(d.life) })
}

// busy reports whether a relayed or OpenAI request is open, or the model slot is held or awaited.
func (d *daemon) busy() bool { return d.relay.Busy() || d.openAIBusy() || d.broker.Busy() }

// workEnded is called when the relay, the OpenAI port or the broker falls idle.
func (d *daemon) workEnded() {
	d.used.Store(true)
	if !d.busy() {
		d.idleAgain()
	}
}

// isAgentProcess reports whether pid is a sidecar or descends from one.
func (d *daemon) isAgentProcess(pid int) bool { return d.agents.Owns(pid) }

// withConsole adds the console to the log, unless a launcher has pointed it at the log already.
func withConsole(log io.Writer, paths home.Paths, console *os.File) io.Writer {
	logInfo, _ := os.Stat(paths.Log())
	if consoleInfo, err := console.Stat(); err != nil || os.SameFile(logInfo, consoleInfo) {
		return log
	}
	return io.MultiWriter(log, console)
}
