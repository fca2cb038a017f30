package main

// notes say, by operation id, what its summary and shapes leave out: mostly the causes of its statuses.
var notes = map[string]string{
	"handOver":     "The caller starts the next daemon.",
	"streamEvents": "Each event has an id line. At the level routine, a gap in the ids means events that are gone.",

	"ensureAgent": "409: it runs in another mode, checkout or program, or max_agents is reached. " +
		"502: it did not start, or its file is faulty. " +
		"X-GAIA-Error-Kind is not_installed, mode_conflict, capacity, start_failed, out_of_date, harness_missing or harness_unavailable.",
	"verifyAgent": "502: it cannot use the model. 503: there is no model server.",
	"forwardTokens": "A provider is skipped as not_granted or not_connected. 403: the agent takes no tokens. " +
		"503: it is not running, or not healthy.",
	"forwardToken":  "403: the provider is not the agent's, or not granted. 500: no token could be had. 502: the agent refused it.",
	"withdrawToken": "While the grant stands, the token is sent again after GAIA_DAEMON_FORWARD_REFRESH_INTERVAL.",

	"getCatalog": "503: the hub is unreachable and no catalog is cached, or its catalog is malformed.",
	"installAgent": "400: the agent runs a command of its own. 403: the package is not verified, and trusted is not true. " +
		"409: a change is in progress, or the version needs a newer GAIA. 502: there is no usable manifest. " +
		"An unpublished version, a missing platform, a full disk and a wrong digest come later, as a failed status.",
	"getInstallStatus": "The phases are queued, resolving, checking, downloading, installing, registering, and completed or failed. " +
		"A status lasts until an uninstall, a rollback or a restart.",
	"rollBackAgent":  "409: there is no previous version. 502: it failed its handshake.",
	"uninstallAgent": "500: a process still runs from its folder, or its files cannot be changed.",

	"acquireSlot": "504: the timeout passed. It is 300 s by default, and none with stream or if null. " +
		"model may have 512 bytes, and name 128. max_hold_s is 900 by default.",
	"renewSlot":   "409: it is not the caller's current lease.",
	"releaseSlot": "409: it is not the caller's current lease.",
	"getQueue":    "active is the plain lease, or else the earliest holder.",

	"ensureLemonade": "It begins the idle time again. " +
		"409: Lemonade is not installed, an external server is in use, or the settings are faulty. " +
		"503: it did not start, or belongs to another daemon and does not answer.",
	"launchLemonade":    "409: it runs on another port, and move is not set.",
	"readyServer":       "It begins the idle time again, and never launches a system-wide Lemonade. Every refusal is 503.",
	"unloadModels":      "409: a model is working, or an external server is in use. 503: a model stayed loaded.",
	"getLemonadeStatus": "supervised, pid and log_path concern a system-wide Lemonade, so the first two are always false and null.",
	"getLemonadeTarget": "409: the settings are faulty, or the key cannot be read.",
	"registerClient": "Send it again every 30 s. An unknown client_id of 8 to 64 letters, digits, - or _ is accepted, so that a lease " +
		"outlives a restart. A name is cut at 200 characters.",
	"releaseClient": "It waits at most 1 s for an unload, which then goes on.",

	"rememberKey": "409: network_policy forbids cloud models. 422: the key is empty, too long or not one line. " +
		"503: there is no usable credential store. " +
		"A key for amd is bound to the running Lemonade's address for it, else to base_url in gateway.json, else to AMD's gateway.",
	"authenticateProvider": "503: Lemonade does not answer, the stored key is for another address, or an external server lacks the key.",

	"addSchedule": "409: the name is in use, or there are too many schedules. at may be up to 100 years ahead.",
	"runSchedule": "It runs even while paused, and hanging up cancels it. A failed run is a 200 with its outcome.",

	"createSession": "403: some agent has that id.",
	"addChunks":     "replace drops the source's earlier chunks in the same transaction.",
	"queryChunks": "Whole-word matches come first, by BM25, and then the newest chunks that contain the query. " +
		"Once a whole word has matched, only the newest 1 MiB is searched for the latter.",
	"addAudit": "409: that action_id was used before.",

	"createChatCompletion": "These hold for every route of the port. 400: a bad body or Host, or context_length_exceeded. " +
		"401: invalid_api_key. 403: origin_not_allowed, or a key of the other scope. " +
		"404: model_not_found, unknown_url, or route_not_supported if the server lacks it. 410: cancelled. 415: a compression other than gzip. " +
		"429: the queue is full. 502: model_server_unreachable or model_server_refused_key. 503: model_not_loaded, or there is no server. " +
		"504: the answer took too long. 507: the body does not fit on disk.",
}
