package daemon

import (
	"context"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/custody"
	"gaiad/daemon/cache"
	"gaiad/daemon/gateway"
	"gaiad/daemon/internal/dashboard"
	"gaiad/daemon/internal/firstrun"
	"gaiad/daemon/internal/httpserver"
	"gaiad/daemon/internal/overview"
	"gaiad/daemon/models"
	"gaiad/instance"
	"gaiad/internal/build"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/resume"
	"gaiad/internal/statefile"
	"gaiad/leases"
	"gaiad/lemonade"
	"gaiad/relay"
	"gaiad/scheduler"
	"gaiad/sidecars"
	"gaiad/sidecars/connections"
	"gaiad/sidecars/hub"
)

// daemon is every part, in the order in which they are built. A part uses only those above it,
// except through the callbacks that build sets once both sides exist.
type daemon struct {
	paths    home.Paths
	record   instance.Record
	events   *events.Journal
	used     atomic.Bool // there has been work since the last check for an idle exit
	shutdown *shutdown   // the request to stop or restart

	life       context.Context // ends when the daemon begins to stop
	endLife    context.CancelFunc
	workers    sync.WaitGroup // background work, which ends with life
	deliveries deliveries     // secrets on their way to new processes

	broker      *broker.Broker         // whose turn it is on the model
	agents      *sidecars.Supervisor   // the agents' processes
	connections *connections.Forwarder // their OAuth tokens
	relay       *relay.Relay           // clients' requests to them
	hub         *hub.Installer         // their installs
	lemonade    *lemonade.Server       // the model server's process
	leases      *leases.Registry       // who uses it, and when it stops
	models      *models.Manager        // every operation on a model
	gateway     *gateway.Gateway       // the way to a model, for every request
	lasting     *gateway.Lasting       // its listener for GAIA's own programs
	setup       *firstrun.Service      // choosing and downloading models, for the terminal UI
	custody     *custody.Store         // what agents store
	scheduler   *scheduler.Scheduler   // prompts that run at set times
	port        *gateway.Port          // the gateway's listener for apps with a key
	overview    *overview.Reporter     // what all of these are doing
	dashboard   *dashboard.Access      // who may see that in a browser
	server      *http.Server           // the control plane
}

func newDaemon(paths home.Paths, record instance.Record, journal *events.Journal) *daemon {
	d := &daemon{paths: paths, record: record, events: journal, shutdown: newShutdown()}
	d.life, d.endLife = context.WithCancel(context.Background())
	return d
}

// build runs before the record is published, so it does nothing slow but end the agents of a daemon that died.
func (d *daemon) build(ctx context.Context) error {
	d.broker = broker.New(d.events, d.workEnded)
	if err := d.buildAgents(ctx); err != nil {
		return err
	}
	d.buildModels()
	// This settles any swap that a crash cut short, before an agent starts.
	d.hub = hub.Open(hub.Options{Paths: d.paths, Events: d.events, Agents: d.agents, Hold: d.relay.Hold, OnIdle: d.workEnded})
	d.setup = firstrun.New(firstrun.Options{Life: d.life, Paths: d.paths, Events: d.events, Models: d.models, Daemon: setupDaemon{d}})
	d.custody = custody.New(d.life, d.paths, d.events)

	runner := scheduleRunner{models: d.models, gateway: d.gateway, leases: d.leases, agents: d.agents, self: d.client(), events: d.events}
	d.scheduler = scheduler.New(d.life, scheduler.Options{
		Paths: d.paths, Events: d.events, Ask: runner.run, Agents: runner.agentIDs, Draining: d.shutdown.draining.Load,
		Deferral: d.models.Deferral,
	})
	d.overview = overview.New(overview.Parts{
		Paths: d.paths, Record: d.record, Events: d.events, Draining: d.shutdown.draining.Load, Broker: d.broker, Agents: d.agents,
		Gateway: d.gateway, Relay: d.relay, Lemonade: d.lemonade, Leases: d.leases, Scheduler: d.scheduler, Port: d.port, Models: d.models,
	})
	d.dashboard = dashboard.NewAccess()

	d.port.ServeMetrics(http.HandlerFunc(d.overview.ServeMetrics))
	d.server = httpserver.New(d.handler(), d.events)
	return nil
}

func (d *daemon) buildAgents(ctx context.Context) (err error) {
	d.agents, err = sidecars.New(sidecars.Options{Paths: d.paths, Events: d.events, DaemonURL: d.record.URL(), OnExit: d.broker.Evict})
	if err != nil {
		return err
	}
	if err := sidecars.Reap(ctx, d.paths, d.events); err != nil {
		d.events.Warn("agent.survived", "", "%v", err)
	}
	d.connections, err = connections.New(connections.Options{Paths: d.paths, Events: d.events, Alive: d.agents.StillRuns})
	if err != nil {
		return err
	}
	d.agents.OnReady = func(ctx context.Context, sidecar sidecars.Sidecar) {
		d.deliveries.run(func() { d.connections.Welcome(ctx, sidecar) })
	}
	d.relay = relay.New(relay.Options{
		Agents: d.agents, Events: d.events, ToolTimeout: os.Getenv("GAIA_AGENT_TOOL_TIMEOUT"), OnIdle: d.workEnded,
		BeginRun: func(agent string, priority client.Priority) func(bool) { return d.gateway.BeginRun(agent, priority) },
	})
	d.agents.Answering = d.relay.Answering
	return nil
}

func (d *daemon) buildModels() {
	d.lemonade = lemonade.New(d.paths, d.events)
	d.leases = leases.New(leases.Host{
		Activity: d.lemonade.Activity,
		Unload:   func(ctx context.Context, reason string) ([]string, error) { return d.models.UnloadUnkept(ctx, reason) },
		StopIf: func(ctx context.Context, reason string, confirm func() bool) (bool, error) {
			d.models.Cache.Save(ctx, "", cache.Unhurried)
			return d.lemonade.StopIf(ctx, reason, confirm)
		},
		IdleTimeout: d.idleTimeout, Busy: d.usesModelServer, IsAgentProcess: d.agents.Owns,
	}, d.events)
	d.lemonade.Hooks = lemonade.Hooks{
		Ready: func(ctx context.Context) {
			d.leases.Needed()
			d.models.FollowStore(ctx)
			d.models.SaveOptions(ctx)
			d.models.RefreshList(ctx)
			d.models.ClearImport(ctx)
			d.deliveries.run(func() { d.keys().HandBack(ctx) })
		},
		Stopping: func(ctx context.Context) {
			d.models.RefreshList(ctx)
			if d.life.Err() == nil { // else stop has done that
				d.models.Cache.Save(ctx, "", cache.Hurried)
			}
		},
		Lasting: func() int { return d.lasting.Follow() },
		Wanted:  func() bool { return d.leases.Count() > 0 },
		Idle:    d.mayReplaceLemonade,
	}
	d.models = models.New(models.Options{
		Life: d.life, Paths: d.paths, Events: d.events, Lemonade: d.lemonade, Leases: d.leases, Broker: d.broker,
	})
	d.gateway = gateway.New(gateway.Options{Paths: d.paths, Events: d.events, Models: d.models, Broker: d.broker, OnIdle: d.requestsEnded})
	d.lasting, d.port = &gateway.Lasting{Gateway: d.gateway}, d.gateway.NewPort(d.life)
}

func (d *daemon) keys() lemonade.Keys { return lemonade.Keys{Paths: d.paths, Events: d.events} }

func (d *daemon) verifier() agentVerifier {
	return agentVerifier{agents: d.agents, models: d.models, leases: d.leases}
}

// client calls this daemon, for work that goes through the relay as anyone's does.
func (d *daemon) client() *client.Client { return client.New(d.record.URL(), d.record.Token) }

// routes is the whole control plane. Each group of handlers gets only the parts that it uses.
func (d *daemon) routes() []route {
	runs := runAPI{overview: d.overview, gateway: d.gateway, relay: d.relay}
	slot := slotAPI{broker: d.broker, relay: d.relay, models: d.models}
	prompts := cacheAPI{models: d.models, background: d.background}
	return slices.Concat(
		statusAPI{overview: d.overview, shutdown: d.shutdown, record: d.record}.routes(),
		agentAPI{agents: d.agents, used: &d.used, verifier: d.verifier()}.routes(),
		runs.routes(),
		connectionAPI{agents: d.agents, connections: d.connections}.routes(),
		hubAPI{hub: d.hub}.routes(),
		slot.routes(),
		previewAPI{life: d.life, background: d.background, events: d.events, slot: slot, gateway: d.gateway}.routes(),
		lemonadeAPI{paths: d.paths, lemonade: d.lemonade, leases: d.leases, models: d.models, overview: d.overview}.routes(),
		leaseAPI{leases: d.leases, lemonade: d.lemonade, cache: prompts}.routes(),
		prompts.routes(),
		pauseAPI{models: d.models}.routes(),
		keyAPI{keys: d.keys(), models: d.models}.routes(),
		modelAPI{models: d.models}.routes(),
		serverAPI{models: d.models, port: d.port}.routes(),
		setupAPI{setup: d.setup}.routes(),
		gpuMemoryAPI{paths: d.paths}.routes(),
		custodyHandlers{custody: d.custody, models: d.models}.routes(),
		scheduleAPI{scheduler: d.scheduler}.routes(),
		openAIAPI{port: d.port}.routes(),
		eventAPI{events: d.events, relay: d.relay}.routes(),
		dashboardAPI{
			paths: d.paths, url: d.record.URL(), events: d.events, access: d.dashboard, presses: &presses{}, overview: d.overview, runs: runs,
			agents: d.agents, broker: d.broker, lemonade: d.lemonade, models: d.models, scheduler: d.scheduler,
		}.routes(),
	)
}

func (d *daemon) handler() http.Handler {
	auth := authenticator{token: d.record.Token, agents: d.agents, dashboard: d.dashboard}
	agentModels := gateway.Agents{Gateway: d.gateway, Supervisor: d.agents, MayRemember: d.relay.MayRemember}
	return dispatcher{auth: auth, relay: d.relay, agentModels: agentModels, controlPlane: newRouter(d.life, d.routes(), auth)}
}

// start publishes the record, begins the work that nobody asked for, and serves. Clients wait in the
// listener's backlog until then, so none finds that work missing, or has it begin after their own request.
func (d *daemon) start(listener net.Listener, owner *instance.Owner, limits lifetime) error {
	d.models.Restore()
	d.port.Bind()
	d.resumeAgents()
	if err := owner.Publish(d.record); err != nil {
		d.agents.Close("gaiad could not start")
		return err
	}
	d.events.Info("daemon.started", "", "gaiad %s is serving on %s (pid %d)", build.Version, d.record.URL(), d.record.PID)

	if err := statefile.LostChoices(d.paths); err != nil {
		d.events.Warn("daemon.lost", "", "%v", err)
	}

	d.lasting.Follow()
	d.background(d.lasting.Run)
	d.background(d.keys().FollowPolicy)
	d.background(d.leases.Run)
	if err := d.lemonade.EnsureSoon("gaiad has started"); err != nil {
		d.events.Info("lemonade.skipped", "", "not starting Lemonade: %v", err)
	}
	if target, err := lemonade.Choose(d.paths); err == nil && target.Source == client.SourceConfig {
		_ = lemonade.RecordChoice(d.paths) // without it, doctor only knows less
	}
	d.background(d.connections.Run)
	d.agents.Autostart()
	d.workers.Go(d.scheduler.Run)
	d.port.Serve()
	d.background(d.models.Preload)
	d.background(d.models.WatchIdle)
	d.background(d.models.WatchMachine)
	d.background(d.models.Cache.Run)
	d.background(lifetimeWatcher{d, limits, owner}.run)
	go httpserver.Serve(d.server, listener, d.events)
	return nil
}

// stop ends the parts: first those that clients wait on, so that each is told why, then the processes and stores.
func (d *daemon) stop(request stopRequest) {
	d.events.Info("daemon.stopping", "", "gaiad is stopping: %s", request.reason)
	if request.resume {
		d.saveRunningAgents()
	}
	d.endLife()
	d.broker.Drain()
	d.setup.Wait()
	d.lasting.Close()
	d.relay.Close()
	d.gateway.Close()
	d.port.Close()
	d.hub.Close()
	d.agents.Close("gaiad is stopping")
	d.broker.Close()
	httpserver.Close(d.server)
	d.workers.Wait()
	d.scheduler.Close(request.resume)
	d.models.Cache.Save(context.Background(), "", cache.Hurried)
	d.models.Cache.Close(request.keepLemonade)
	d.custody.Close()
	if err := d.lemonade.Close(request.keepLemonade); err != nil {
		d.events.Warn("lemonade.failed", "", "%v", err)
	}
	d.deliveries.running.Wait()
	d.events.Info("daemon.stopped", "", "gaiad has stopped")
}

// background runs work until the daemon begins to stop, and has the stop wait for it.
func (d *daemon) background(work func(context.Context)) {
	d.workers.Go(func() { work(d.life) })
}

// followState obeys edits of the files whose content is in memory, and repairs their loss. After a failure, the next check tries again.
func (d *daemon) followState() {
	for _, follow := range []func() (string, error){d.port.FollowKeys, d.models.FollowKept} {
		if report, err := follow(); err == nil && report != "" {
			d.events.Warn("daemon.repaired", "", "%s", report)
		}
	}
	_ = statefile.NoteChoices(d.paths)
}

func (d *daemon) saveRunningAgents() {
	if err := resume.Save(d.paths, d.agents.Wanted()); err != nil {
		d.events.Warn("daemon.resume", "", "the agents will not come back by themselves: %v", err)
	}
}

func (d *daemon) resumeAgents() {
	modes, err := resume.Take(d.paths)
	if err != nil {
		d.events.Warn("daemon.resume", "", "cannot tell which agents were running: %v", err)
	}
	for id, mode := range modes {
		if err := d.agents.Begin(id, client.EnsureRequest{Mode: mode}); err != nil {
			d.events.Warn("agent.failed", id, "%s did not come back after the restart: %v", id, err)
		}
	}
}
