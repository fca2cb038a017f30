package main

import (
	"github.com/getkin/kin-openapi/openapi3"

	"gaiad/daemon"
	"gaiad/daemon/internal/firstrun"
	"gaiad/lemonade/setup"
	"gaiad/lemonade/setup/gpumemory"
)

func setupTopic() topic {
	skipChat := query("skip_chat_model", openapi3.NewBoolSchema(), "Plan no chat model. Unless given, true while chat runs in the cloud")
	plan, status := setup.SetupPlan{}, firstrun.SetupStatus{}
	return topic{"Setup", "Choosing, downloading and testing models, as GAIA's terminal UI does at its first run.", []operation{
		op("GET /setup/plan", "getSetupPlan", "Show what a run would do, without starting anything", plan, 422, 503).with(skipChat),
		op("POST /setup/chat-model", "chooseChatModel", "Choose the chat model", plan, 503).
			takes(daemon.ChatModelChoice{}, "model_id").with(skipChat).asks(daemon.NoFitRefusal{}),
		op("POST /setup/vision-model", "chooseVisionModel", "Choose the model that reads images, or none", plan, 503).
			takes(daemon.ModelChoice{}).with(skipChat),
		op("POST /setup/models/skip", "skipModel", "Leave a planned model out, or take one back", plan, 503).
			takes(daemon.SkipChoice{}, "model_id").with(skipChat),
		op("POST /setup/models/download", "downloadSetupModel", "Begin to download one model", status, 503).
			answers(202).takes(firstrun.DownloadRequest{}, "model_id").asks(daemon.LowDiskRefusal{}),
		op("POST /setup/models/remove", "removeSetupModel", "Delete a model, and leave it out of later runs", firstrun.RemovedModel{}, 409, 503).
			takes(daemon.ModelChoice{}, "model_id").with(skipChat),
		op("POST /setup/run", "runSetup", "Begin what gaiad init does; it goes on if the client leaves", status, 503).
			takes(firstrun.RunRequest{}).asks(daemon.LowDiskRefusal{}),
		op("GET /setup/status", "getSetupStatus", "Describe the latest run and the downloads since", status),
		op("POST /setup/cancel", "cancelSetup", "End one model's download, or the run and all downloads", daemon.SetupCancelled{}).
			takes(daemon.ModelChoice{}),
	}}
}

func gpuMemoryTopic() topic {
	described := gpumemory.GPUMemory{}
	const about = "How much memory an integrated AMD GPU may use. gaiad gives the steps to change that, and never takes them."
	return topic{"GPU memory", about, []operation{
		op("GET /gpu-memory", "getGPUMemory", "Describe the setting, and the models that a higher one allows", described, 422, 503).
			with(query("setting_gb", openapi3.NewFloat64Schema(), "The setting to give steps for")),
		op("POST /gpu-memory/pending", "recordGPUMemory", "Note a setting that the user is making by hand", described, 409, 503).
			takes(daemon.GPUSetting{}, "setting_gb"),
		op("DELETE /gpu-memory/pending", "dismissGPUMemory", "Stop reporting that change", described, 503),
		op("POST /gpu-memory/apply", "applyGPUMemory", "Always refused, as the method is guided", failure{}, 409).
			answers(409).takes(daemon.GPUChange{}),
		op("POST /gpu-memory/revert", "revertGPUMemory", "Always refused, as the method is guided", failure{}, 409).
			answers(409).takes(daemon.GPUChange{}),
	}}
}

// asks gives a route a 409 that may be a question, which the client answers by repeating its request.
func (o operation) asks(question any) operation {
	o.question = question
	return o
}
