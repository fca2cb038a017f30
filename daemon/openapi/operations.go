package main

import (
	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/client"
	"gaiad/daemon"
	"gaiad/engineering/preview"
	"gaiad/internal/fault"
	"gaiad/internal/metrics"
)

// operation is what the document says of a route, beyond the prefixes and credential in the route table.
type operation struct {
	route, id, summary string
	reply              any // a shape that schemas.of takes, for a JSON reply, or else content
	status             int // of success; 200 if 0
	body               content
	required           []string // the body's fields; with any, the body is required too
	parameters         openapi3.Parameters
	question           any   // the other shape of a 409
	failures           []int // beyond those that go with every route, credential and body
}

// content is shapes by media type.
type content map[string]any

func asContent(shape any) content {
	if ready, ok := shape.(content); ok {
		return ready
	}
	return content{"application/json": shape}
}

func op(route, id, summary string, reply any, failures ...int) operation {
	return operation{route: route, id: id, summary: summary, reply: reply, failures: failures}
}

func (o operation) answers(status int) operation {
	o.status = status
	return o
}

func (o operation) takes(shape any, required ...string) operation {
	o.body, o.required = asContent(shape), required
	return o
}

func (o operation) with(parameters ...*openapi3.Parameter) operation {
	for _, parameter := range parameters {
		o.parameters = append(o.parameters, &openapi3.ParameterRef{Value: parameter})
	}
	return o
}

func query(name string, schema *openapi3.Schema, description string) *openapi3.Parameter {
	return openapi3.NewQueryParameter(name).WithSchema(schema).WithDescription(description)
}

func header(name string, schema *openapi3.Schema, description string) *openapi3.Parameter {
	return openapi3.NewHeaderParameter(name).WithSchema(schema).WithDescription(description)
}

func aString(choices ...any) *openapi3.Schema { return openapi3.NewStringSchema().WithEnum(choices...) }

func aFlag(usual bool) *openapi3.Schema { return openapi3.NewBoolSchema().WithDefault(usual) }

func aCount(least float64) *openapi3.Schema { return openapi3.NewInt64Schema().WithMin(least) }

func anObject() *openapi3.Schema { return openapi3.NewObjectSchema().WithAnyAdditionalProperties() }

// anyContent has no type, as a client that validates would hold a JSON body to it.
func anyContent() content { return content{"*/*": openapi3.NewSchema()} }

// The shapes that no type of the daemon's has whole.
type (
	slotRequest struct {
		client.SlotRequest
		Stream    bool `json:"stream"`    // answer in JSON lines: queued at once and every 2 s, then granted or error
		Renewable bool `json:"renewable"` // the lease lapses after 60 s without a renewal
	}
	startRequest struct {
		ContextSize int `json:"ctx_size"`
	}
	transcript struct {
		SessionID  string               `json:"session_id"`
		Transcript []daemon.MessageItem `json:"transcript"`
		Next       string               `json:"next,omitempty"`
	}
	exportStart struct {
		Kind     string            `json:"kind"` // custody
		Format   int               `json:"format"`
		Counters map[string]uint64 `json:"counters,omitempty"`
	}
	exportEnd struct {
		Kind     string `json:"kind"` // end
		Checksum string `json:"checksum,omitempty"`
	}
	failure struct {
		Detail string `json:"detail"` // the cause, and after a semicolon the next step
		fault.Parts
	}
	anthropicFailure struct {
		Type  string `json:"type"`
		Error struct {
			Type    string `json:"type"`
			Message string `json:"message"`
		} `json:"error"`
	}
	ollamaFailure struct {
		Error string `json:"error"`
	}
	openAIFailure struct {
		Error struct {
			Message string  `json:"message"`
			Type    string  `json:"type"`
			Param   *string `json:"param"`
			Code    *string `json:"code"`
		} `json:"error"`
	}
)

// topic is a tag of the document.
type topic struct {
	name, description string
	operations        []operation
}

func controlPlane() []topic {
	return []topic{
		daemonTopic(), agentTopic(), connectionTopic(), hubTopic(), slotTopic(),
		lemonadeTopic(), setupTopic(), gpuMemoryTopic(), keyTopic(), scheduleTopic(),
		agentCustodyTopic(), userCustodyTopic(), openAISetupTopic(), dashboardTopic(),
	}
}

func daemonTopic() topic {
	return topic{"Daemon", "The daemon itself, and what it is doing.", []operation{
		op("GET /status", "getStatus", "Describe the daemon, without waiting on anything", client.Status{}),
		op("POST /shutdown", "shutDown", "Answer, then stop the daemon, its agents and Lemonade", client.Stopping{}),
		op("POST /handover", "handOver", "Answer, let work finish, and exit with Lemonade running", client.Stopping{}).
			takes(client.HandoverRequest{}),
		op("GET /openapi.json", "getOpenAPI", "Get this document", anObject()),
		op("GET /ps", "getOverview", "Show models, the slot, apps, agents, runs, schedules and problems", client.Overview{}),
		op("GET /runs", "listRuns", "List the relayed runs and the OpenAI port's requests", client.Runs{}),
		op("POST /runs/:id/cancel", "cancelRun", "End a run, by its id or its run_id", client.Run{}, 404, 409),
		op("POST /pause", "pause", "Unload every model, and hold background work and schedules", client.Paused{}).
			takes(client.PauseRequest{}),
		op("POST /resume", "resume", "End a pause", client.Resumed{}),
		op("GET /cache", "getCache", "List the loaded models' seats, and the saved prompts", client.Cache{}),
		op("DELETE /cache", "clearCache", "Erase saved prompts", client.CacheCleared{}).
			with(query("owner", openapi3.NewStringSchema(), "Only this owner's")),
		op("POST /cache/ahead", "readAhead", "Begin to load an owner's last model, and to ready its saved prompt", client.ReadingAhead{}).
			with(query("owner", openapi3.NewStringSchema(), "As the list of saved prompts names it")).
			with(query("model", openapi3.NewStringSchema(), "The model to use in place of the last one")),
		op("GET /metrics", "getMetrics", "Get the metrics in Prometheus' format", content{metrics.ContentType: ""}),
		op("GET /events", "streamEvents", "Stream the changes of state, oldest first",
			content{"text/event-stream": listOf{client.Event{}}}, 422, 429).with(
			header("Last-Event-ID", aCount(0), "Resume after this event"),
			query("follow", aFlag(true), "Go on with new events"),
			query("last", aCount(0), "At most so many from the history"),
			query("level", aString("routine", "info", "warning").WithDefault("routine"), "The least level that is sent")),
	}}
}

func agentTopic() topic {
	return topic{"Agents", "The agents that the daemon supervises.", []operation{
		op("GET /agents", "listAgents", "List every agent, installed or not", client.Agents{}),
		op("POST /agents/:id/ensure", "ensureAgent", "Start an agent unless it runs, and wait until it is ready",
			client.RunningAgent{}, 404, 409, 502, 503).
			takes(client.EnsureRequest{}),
		op("POST /agents/:id/stop", "stopAgent", "Stop an agent and everything that it started", client.StoppedAgent{}, 404, 502),
		op("POST /agents/:id/verify", "verifyAgent", "Show that an agent can use the model, by its readiness route, a question or its model",
			client.Verified{}, 404, 409, 502, 503),
	}}
}

func connectionTopic() topic {
	return topic{"Connections", "The OAuth access tokens that a running agent is sent.", []operation{
		op("POST /agents/:id/connections/forward", "forwardTokens", "Send an agent a token of each granted provider",
			client.ForwardedTokens{}, 404, 502, 503),
		op("POST /agents/:id/connections/:provider/forward", "forwardToken", "Send an agent one provider's token",
			client.ForwardedToken{}, 404, 502, 503),
		op("DELETE /agents/:id/connections/:provider", "withdrawToken", "Take a token back from an agent",
			client.WithdrawnToken{}, 404, 502, 503),
	}}
}

func hubTopic() topic {
	return topic{"Hub", "Installing agents.", []operation{
		op("GET /catalog", "getCatalog", "List the hub's packages, and which are installed", client.Catalog{}, 422, 502, 503).with(
			query("refresh", aFlag(false), "Ask the hub even if it was asked a moment ago"),
			query("installed_only", aFlag(false), "List only what is installed, which needs no network"),
			query("include_unsupervised", aFlag(false), "Also list the packages that the daemon cannot run")),
		op("POST /agents/:id/install", "installAgent", "Begin to install or upgrade an agent", client.HubChange{}, 404, 409, 502, 503).
			takes(client.InstallRequest{}).answers(202),
		op("POST /agents/:id/install-from-lock", "installAgentFromLock", "Begin to install what a lock file pins",
			client.HubChange{}, 404, 409, 502, 503).
			takes(client.LockInstallRequest{}, "path").answers(202),
		op("GET /agents/:id/install-status", "getInstallStatus", "Report on an agent's latest install", client.InstallStatus{}, 404, 502),
		op("POST /agents/:id/rollback", "rollBackAgent", "Exchange an agent's version with the one before it",
			client.HubChange{}, 404, 409, 502, 503),
		op("DELETE /agents/:id", "uninstallAgent", "Stop an agent and remove its files", client.HubChange{}, 404, 409, 422, 502, 503).
			with(query("purge", aFlag(false), "Also delete its config.json")),
	}}
}

func slotTopic() topic {
	grant := content{
		"application/json": client.Grant{}, "application/x-ndjson": listOf{anyOf{daemon.QueuedLine{}, daemon.GrantedLine{}, daemon.ErrorLine{}}},
	}
	return topic{"Model slot", "One caller at a time has the model.", []operation{
		op("POST /models/lease", "acquireSlot", "Wait for the slot; hanging up leaves the queue", grant, 409, 429, 503, 504).
			takes(slotRequest{}, "model"),
		op("POST /models/lease/:id/renew", "renewSlot", "Extend a renewable lease", client.Renewal{}, 409),
		op("POST /models/lease/:id/release", "releaseSlot", "Free the slot", client.SlotReleased{}, 409),
		op("GET /models/queue", "getQueue", "Show the holder, and the waiters in order", client.Queue{}),
		op("POST /previews", "openPreviewPort",
			"Open a port for an engineering preview, with the slot at background priority and the model server, until a process ends",
			preview.Access{}, 503).takes(preview.AccessRequest{}, "name", "pid"),
	}}
}

func lemonadeTopic() topic {
	return topic{"Lemonade", "The model server, its models, and who is using it.", []operation{
		op("POST /lemonade/ensure", "ensureLemonade", "Start GAIA's own Lemonade unless it runs, and wait until it is healthy",
			client.Lemonade{}, 409, 503),
		op("POST /lemonade/launch", "launchLemonade", "Ensure Lemonade, with a choice of port and time limit", client.Lemonade{}, 409, 503).
			takes(client.LaunchRequest{}),
		op("POST /lemonade/start", "readyServer", "Wait until the model server in use is ready", client.ServerReady{}, 503).takes(startRequest{}),
		op("POST /lemonade/stop", "stopLemonade", "Stop Lemonade until it is next needed", client.LemonadeStop{}, 409, 503),
		op("POST /lemonade/unload", "unloadModels", "Free every model's memory, unless Lemonade is working", client.LemonadeUnload{}, 409, 503),
		op("GET /lemonade/status", "getLemonadeStatus", "Describe the model server, without starting it", client.LemonadeStatus{}),
		op("GET /lemonade/target", "getLemonadeTarget", "Say which model server is in use, and why", client.LemonadeTarget{}, 409),
		op("POST /lemonade/reconfigure", "reconfigureLemonade", "Act on a change of server in config.json", client.Reconfigured{}, 409, 503),
		op("POST /lemonade/clients", "registerClient", "Add or renew a process's lease on Lemonade", client.Registered{}, 404, 429).
			takes(client.Registration{}, "kind", "pids"),
		op("GET /lemonade/clients", "listClients", "List the leases on Lemonade", client.Registrants{}),
		op("DELETE /lemonade/clients/:id", "releaseClient", "End a lease on Lemonade", client.Deregistered{}, 404),
		op("GET /models", "listModels", "List the downloaded models, starting Lemonade if need be", client.Models{}, 404, 409, 422, 502, 503).
			with(query("all", aFlag(false), "Also list those that can be pulled")),
		op("POST /models/load", "loadModel", "Wait for the slot, and load a model", client.Model{}, 404, 409, 429, 502, 503).
			takes(client.LoadRequest{}, "model"),
		op("POST /models/unload", "unloadModel", "Wait for the slot, and unload one model or all", client.ModelsReleased{}, 409, 429, 502, 503).
			takes(client.UnloadRequest{}),
		op("GET /models/show", "showModel", "Describe a model, downloaded or not", client.ModelDetails{}, 404, 409, 422, 502, 503).
			with(query("model", openapi3.NewStringSchema(), "Its name or an alias; required")),
		op("POST /models/prepare", "prepareModel", "Resolve an alias, and download the model if need be; hanging up stops the download",
			client.ModelRequest{}, 404, 409, 502, 503).takes(client.PrepareRequest{}, "model"),
		op("POST /models/import", "importModel", "Copy a GGUF model into Lemonade's store", client.ModelDetails{}, 404, 409, 502, 503, 507).
			takes(client.ModelImport{}, "path"),
		op("POST /models/link", "linkModels", "Use the models in some folders where they are", client.ModelsLinked{}, 409, 502, 503).
			takes(client.LinkRequest{}, "paths"),
		op("GET /models/search", "searchModels", "Find models in the catalog and on Hugging Face", client.ModelSearch{}, 422, 502, 503).
			with(query("words", openapi3.NewStringSchema(), "What to look for; required")),
		op("POST /models/remove", "removeModel", "Wait for the slot, and delete or unlink a model", client.Model{}, 404, 409, 429, 502, 503, 507).
			takes(client.ModelRequest{}, "model"),
		op("GET /servers", "listServers", "Ask each server that gaiad routes to how it is", client.Servers{}, 503),
		op("POST /servers", "addServer", "Add a server, whose models are then NAME/MODEL", client.Server{}, 409, 502, 503).
			answers(201).takes(client.NewServer{}, "name", "url"),
		op("DELETE /servers/:name", "removeServer", "Forget a server, its key, and the choices that name it", client.Server{}, 404, 503),
		op("POST /models/alias", "setAlias", "Add or change an alias, or with no model remove it", client.ModelAlias{}, 404, 409, 502, 503).
			takes(client.ModelAlias{}, "alias"),
		op("POST /models/set", "setModel", "Save a model's context size or idle time; -1 is the default",
			client.ModelDetails{}, 404, 409, 429, 502, 503).
			takes(client.ModelChoices{}, "model"),
		op("POST /models/default", "setDefaultModel", "Choose the model that answers when none is named",
			client.ModelDetails{}, 404, 409, 502, 503).
			takes(client.DefaultModel{}, "model"),
		op("POST /models/pull", "pullModel", "Download a model; hanging up stops the download", progress, 404, 409, 502, 503).
			takes(client.PullRequest{}, "model"),
		op("POST /models/test", "testModel", "Load a model, and have it do a small piece of its job", progress, 404, 409, 502, 503, 504).
			takes(client.ModelTest{}, "model", "job"),
		op("POST /lemonade/backends", "installBackend", "Have GAIA's own Lemonade install a backend", progress, 502).
			takes(client.BackendRequest{}, "backend"),
		op("POST /models/downloads", "reportDownload", "Have a download that the caller runs shown in the overview", client.ModelDownload{}, 429).
			takes(client.DownloadReport{}, "model", "pid"),
	}}
}

func keyTopic() topic {
	return topic{"Provider keys", "Cloud providers' keys, in the system's credential store. The gateway is the provider amd.", []operation{
		op("POST /providers/:provider/key", "rememberKey", "Store a provider's key", client.KeyRemembered{}, 404, 503).
			takes(client.ProviderKey{}, "key"),
		op("DELETE /providers/:provider/key", "forgetKey", "Remove a provider's key", client.KeyRemoved{}, 404, 503),
		op("POST /providers/:provider/authenticate", "authenticateProvider", "Give Lemonade the stored key",
			client.KeyAuthenticated{}, 404, 409, 503),
		op("POST /gateway/token", "rememberGatewayToken", "Store the gateway's token", client.KeyRemembered{}, 503).
			takes(client.GatewayToken{}, "token"),
		op("DELETE /gateway/token", "forgetGatewayToken", "Remove the gateway's token", client.KeyRemoved{}, 503),
		op("POST /gateway/authenticate", "authenticateGateway", "Give Lemonade the stored token", client.KeyAuthenticated{}, 409, 503),
	}}
}

func scheduleTopic() topic {
	limit, unreadBody := query("limit", aCount(1).WithDefault(20), "At most so many runs"), []int{404, 408, 409, 413, 422, 503}
	return topic{"Schedules", "Prompts that run by the clock.", []operation{
		op("GET /schedules", "listSchedules", "List the schedules", client.Schedules{}, 409, 503),
		op("POST /schedules", "addSchedule", "Add a schedule", client.Schedule{}, 409, 503).
			takes(client.ScheduleRequest{}, "name", "prompt").answers(201),
		op("GET /schedules/:name", "getSchedule", "Describe a schedule", client.Schedule{}, 404, 409, 503),
		op("DELETE /schedules/:name", "removeSchedule", "Delete a schedule; its history stays", client.Schedule{}, unreadBody...),
		op("POST /schedules/:name/pause", "pauseSchedule", "Keep a schedule from firing", client.Schedule{}, unreadBody...),
		op("POST /schedules/:name/resume", "resumeSchedule", "Let a schedule fire again", client.Schedule{}, unreadBody...),
		op("POST /schedules/:name/run", "runSchedule", "Run a schedule now and wait; a failed run is an outcome, not an error",
			client.ScheduleRun{}, unreadBody...),
		op("GET /schedules/:name/history", "getScheduleHistory", "List a schedule's runs, newest first", client.ScheduleHistory{},
			404, 409, 422, 503).with(limit),
		op("GET /schedule-history", "getHistory", "List every schedule's runs, newest first", client.ScheduleHistory{}, 422, 503).with(limit),
	}}
}

func (o operation) paged() operation {
	return o.with(query("limit", aCount(1).WithMax(1000).WithDefault(100), "At most so many rows"),
		query("cursor", aString(), "The next of the page before"))
}

func agentCustodyTopic() topic {
	const about = "An agent's own memory, transcripts, chunks and audit log. Its secret says which agent it is."
	return topic{"Custody for agents", about, []operation{
		op("GET /version", "getCustodyVersion", "Get the version of the custody API", daemon.CustodyAPI{}),
		op("POST /memory", "addMemory", "Store a memory", daemon.NewID{}, 503).takes(daemon.MemoryRequest{}, "item"),
		op("GET /memory", "listMemory", "List memories, newest first", daemon.MemoryPage{}, 413, 503).paged().with(
			query("scope", aString("agent", "user"), "Only this scope"),
			query("query", aString(), "Only those that contain this text, in any case")),
		op("DELETE /memory/:id", "deleteMemory", "Delete a memory", daemon.Deletion{}, 404, 503),
		op("POST /sessions", "createSession", "Begin a session; an id that exists is 403", daemon.SessionItem{}, 503).
			takes(daemon.SessionRequest{}),
		op("GET /sessions", "listSessions", "List sessions", daemon.SessionPage{}, 503).paged(),
		op("GET /sessions/:id", "getTranscript", "Get a transcript, whole unless limit or cursor is given", transcript{}, 404, 503).paged(),
		op("DELETE /sessions/:id", "deleteSession", "Delete a session and its messages", daemon.Deletion{}, 404, 503),
		op("POST /sessions/:id/messages", "addMessage", "Append a message to a session", daemon.NewSeq{}, 404, 503).
			takes(daemon.MessageRequest{}, "role", "content"),
		op("POST /rag/chunks", "addChunks", "Index texts under a source", daemon.NewIDs{}, 503).takes(daemon.ChunksRequest{}, "source", "chunks"),
		op("GET /rag/chunks", "listChunks", "List chunks, newest first", daemon.ChunkPage{}, 503).
			paged().with(query("source", aString(), "Only this source's")),
		op("DELETE /rag/chunks", "deleteChunks", "Delete a source's chunks", daemon.Deletion{}, 503).
			with(query("source", aString(), "The source").WithRequired(true)),
		op("POST /rag/query", "queryChunks", "Find the best chunks by BM25", daemon.ChunkPage{}, 503).takes(daemon.ChunkQuery{}, "query"),
		op("POST /audit", "addAudit", "Record an action, once for each action_id", daemon.NewSeq{}, 409, 503).
			takes(daemon.AuditRequest{}, "action_id", "action"),
		op("GET /audit", "listAudit", "List the audit log, oldest first", daemon.AuditPage{}, 503).paged(),
	}}
}

func userCustodyTopic() topic {
	export := content{"application/jsonl": listOf{anyOf{exportStart{}, client.Row{}, exportEnd{}}}}
	agent := query("agent", aString(), "Only this agent's rows")
	return topic{"Custody for the user", "Seeing, exporting and erasing what every agent has stored.", []operation{
		op("GET /custody", "getCustody", "Sum up what each agent has stored", client.CustodySummary{}, 503),
		op("PUT /custody", "replaceCustody", "Replace the store by an export", client.Restored{}, 409, 503).takes(export),
		op("GET /custody/rows", "listCustodyRows", "List the rows that match every filter", client.RowPage{}, 413, 503).paged().with(agent,
			query("kind", aString("memory", "session", "message", "chunk", "audit"), "Only this kind"),
			query("id", aCount(0), "Only this row; needs kind"),
			query("session", aString(), "Only this session and its messages"),
			query("source", aString(), "Only this source's chunks"),
			query("text", aString(), "Only rows that contain this text, in any case")),
		op("GET /custody/export", "exportCustody", "Export the rows as they are at one moment", export, 503).with(agent),
		op("POST /custody/import", "importCustody", "Add the rows of an export: all or none", client.Imported{}, 409, 503).takes(export),
		op("POST /custody/forget", "forget", "Erase rows from the store and every backup", client.Forgotten{}, 503).takes(client.ForgetRequest{}),
		op("GET /custody/backups", "listBackups", "List the backups, newest first", client.Backups{}),
		op("POST /custody/backups", "backUp", "Make a backup that is never rotated away", client.Backup{}, 503),
		op("POST /custody/restore", "restoreBackup", "Replace the store by a backup", client.Restored{}, 404, 409, 503).
			takes(daemon.RestoreRequest{}),
		op("POST /custody/verify", "verifyCustody", "Check every page, row and audit chain; damage is 503", client.CustodySummary{}, 503),
		op("GET /custody/conversations/:name", "getConversation", "Get the latest part of one of the user's conversations",
			client.Conversation{}, 413, 503),
		op("POST /custody/conversations/:name", "addToConversation", "Append messages to a conversation: all or none", daemon.Addition{}, 503).
			takes(client.Conversation{}, "messages"),
	}}
}

func openAISetupTopic() topic {
	return topic{"OpenAI port setup", "Opening the OpenAI-compatible port, and its keys.", []operation{
		op("GET /openai", "getOpenAIPort", "Describe the port", client.OpenAIStatus{}),
		op("POST /openai/enable", "enableOpenAIPort", "Open the port, now and at every start", client.OpenAIStatus{}, 409, 503).
			takes(client.OpenAIEnable{}),
		op("POST /openai/disable", "disableOpenAIPort", "Close the port; its number and the keys stay", client.OpenAIStatus{}, 409, 503),
		op("GET /openai/keys", "listOpenAIKeys", "List the keys, without their secrets", client.OpenAIKeys{}, 503),
		op("POST /openai/keys", "createOpenAIKey", "Make a key, whose secret is given out this once", client.NewOpenAIKey{}, 409, 503).
			takes(client.OpenAIKeyRequest{}, "name").answers(201),
		op("POST /openai/keys/:name/allowance", "changeAllowance", "Let a key use cloud models or cause downloads, or no longer",
			client.OpenAIKey{}, 404, 503).
			takes(client.AllowanceChange{}),
		op("POST /openai/app-keys", "getAppKey", "Return an app's key, which is the same until it is revoked", client.AppKey{}, 409, 503).
			takes(client.AppKeyRequest{}, "app"),
		op("DELETE /openai/keys/:name", "revokeOpenAIKey", "Delete a key, and end its requests", client.OpenAIKey{}, 404, 503),
	}}
}

func dashboardTopic() topic {
	return topic{"Dashboard", "The dashboard's page, and the routes that it calls.", []operation{
		op("POST /dashboard/links", "createDashboardLink", "Make a link that signs a browser in", client.DashboardLink{}),
		op("GET /dashboard", "getDashboardPage", "Get the page", content{"text/html": ""}),
		op("GET /dashboard/style.css", "getDashboardStyle", "Get the page's style sheet", content{"text/css": ""}),
		op("GET /dashboard/icon.svg", "getDashboardIcon", "Get the page's icon", content{"image/svg+xml": ""}),
		op("GET /dashboard/app.js", "getDashboardApp", "Get the script that signs in and polls", content{"text/javascript": ""}),
		op("GET /dashboard/view.js", "getDashboardView", "Get the script that draws the page", content{"text/javascript": ""}),
		op("GET /dashboard/modules/:name", "getDashboardModule", "Get a script that those two import", content{"text/javascript": ""}, 404),
		op("POST /dashboard/session", "beginDashboardSession", "Trade a link's secret for a session", daemon.PageSession{}),
		op("GET /dashboard/state", "getDashboardState", "Get the overview, the slot's timeline and recent events", daemon.PageState{}, 422).
			with(query("first_schedule", aCount(0), "How many schedules to skip")),
		op("GET /dashboard/log", "getDashboardLog", "Get the end of a log, with secrets masked", daemon.PageLog{}, 404, 422).
			with(query("of", aString().WithDefault("daemon"), "daemon, lemonade or agent:ID")),
		op("POST /dashboard/pause", "pauseAllFromDashboard", "Begin a pause", client.Paused{}).
			takes(client.PauseRequest{}),
		op("POST /dashboard/resume", "resumeAllFromDashboard", "End a pause", client.Resumed{}),
		op("POST /dashboard/unload", "unloadFromDashboard", "Free every model's memory", client.LemonadeUnload{}, 409, 503),
		op("POST /dashboard/agents/:id/stop", "stopFromDashboard", "Stop an agent", client.StoppedAgent{}, 404, 502),
		op("POST /dashboard/agents/:id/restart", "restartFromDashboard", "Restart an agent in its present mode",
			client.Agent{}, 404, 409, 502, 503),
		op("POST /dashboard/runs/:id/cancel", "cancelFromDashboard", "End a run", client.Run{}, 404, 409),
		op("POST /dashboard/models/load", "loadFromDashboard", "Load a downloaded model", daemon.PageOutcome{}, 404, 409, 429, 502, 503).
			takes(daemon.PageTarget{}, "name"),
		op("POST /dashboard/models/keep", "keepFromDashboard", "Load a model and keep it", daemon.PageOutcome{}, 404, 409, 429, 502, 503).
			takes(daemon.PageTarget{}, "name"),
		op("POST /dashboard/models/unload", "unloadOneFromDashboard", "Unload a model", daemon.PageOutcome{}, 409, 429, 502, 503).
			takes(daemon.PageTarget{}, "name"),
		op("POST /dashboard/schedules/run", "runFromDashboard", "Start a run of a schedule", daemon.PageOutcome{}, 404, 409, 503).
			takes(daemon.PageTarget{}, "name"),
		op("POST /dashboard/schedules/pause", "pauseFromDashboard", "Pause a schedule", daemon.PageOutcome{}, 404, 409, 503).
			takes(daemon.PageTarget{}, "name"),
		op("POST /dashboard/schedules/resume", "resumeFromDashboard", "Resume a schedule", daemon.PageOutcome{}, 404, 409, 503).
			takes(daemon.PageTarget{}, "name"),
	}}
}

var progress = content{"application/x-ndjson": listOf{client.Progress{}}}
