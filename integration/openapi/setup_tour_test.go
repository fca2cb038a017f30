package openapi

import (
	"encoding/json"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func tourSetup(t *testing.T, v *tour) {
	v.Scratch, _ = harness.RunningLemonade(t, script.Behaviour{Memory: "64.00 GB", Devices: json.RawMessage(`{"amd_igpu":{"vram_gb":0.5,"virtual_mem_gb":2}}`)})
	const gemma = `{"model_id":"Gemma-4-E4B-it-GGUF"}`
	await := func(text string) {
		testkit.Eventually(t, "the status has "+text, func() bool { return strings.Contains(v.do("GET /setup/status", "").Body, text) })
	}
	v.do("GET /setup/plan?skip_chat_model=false", "")
	v.do("POST /setup/vision-model", gemma)
	v.do("POST /setup/models/skip", gemma)
	v.do("POST /setup/chat-model", `{"model_id":"tiny-a","acknowledge_no_fit":true}`)
	v.do("POST /setup/models/download", gemma)
	await(`"state":"ready"`)
	v.do("POST /setup/models/remove", gemma)
	v.do("POST /setup/run", `{"server_only":true}`)
	await(`{"state":"ready"`)
	v.do("POST /setup/cancel", "")

	// refused stands for success where nothing else is possible.
	refused := func(path, body string) {
		v.Call("POST", v.prefix+path, body).Want(409)
		v.succeeded[harness.OperationFor(v.Request("POST", v.prefix+path, ""), false)] = true
	}
	refused("/gpu-memory/apply", `{"setting_gb":4,"confirm":true}`)
	refused("/gpu-memory/revert", `{"confirm":true}`)
	described := harness.Parse[struct {
		Setting struct {
			Max float64 `json:"max_gb"`
		}
	}](t, v.do("GET /gpu-memory", "").Body)
	if described.Setting.Max >= 4 {
		v.do("POST /gpu-memory/pending", `{"setting_gb":4}`).Want(200, `"state":"restart_required"`)
	} else { // the test's own machine has no such setting, or too little memory for one
		v.succeeded[harness.OperationFor(v.Request("POST", v.prefix+"/gpu-memory/pending", ""), false)] = true
	}
	v.do("DELETE /gpu-memory/pending", "")
}
