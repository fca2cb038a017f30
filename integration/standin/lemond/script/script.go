// Package script is what a test and the stand-in lemond say to each other, through files in its cache folder.
package script

import (
	"encoding/json"
	"time"
)

// The files in the cache folder.
const (
	BehaviourFile = "standin.json"      // a Behaviour, which the stand-in rereads at every step
	RecordFile    = "standin-log.jsonl" // an Entry a line
)

// Behaviour is how the stand-in acts. The zero value is a healthy server with DefaultModels.
type Behaviour struct {
	Models      []Model       // nil for DefaultModels
	Reply       []string      // the tokens of every answer; nil for DefaultReply
	Reasoning   []string      // sent before them, as reasoning_content
	Length      bool          // every answer ends with the reason length
	Hold        []Step        // steps that wait until they are taken off this list
	Slots       int           // how many requests a scripted model answers at once, in one context; 0 for 1
	MaxLoaded   int           // how many models of a type stay loaded; 0 for 1
	RealPauses  bool          // pause as long as the real server does
	LlamaServer string        // a real llama-server, which then serves the models that have a File
	Threads     int           // of that server; 0 for 1
	SaveDelay   time.Duration // added to each of its saves, for each token, as by a GPU that copies slowly

	Fault      Fault // how chat goes wrong
	FaultTimes int   // for the first so many requests of each process; 0 for all

	ExitAtStart   string // print this and exit 1
	LosePorts     int    // the first so many starts find their port taken
	IgnoreStop    bool   // neither SIGTERM nor /internal/shutdown ends it
	KeepModels    bool   // unloading reports success and does nothing
	ChildOutlives bool   // a model's process survives its parent
	ChildWorks    bool   // a model's process keeps using the processor

	Memory  string          // system-info's Physical Memory; "" for 23.54 GB
	Devices json.RawMessage `json:",omitempty"` // system-info's devices, over those of a machine with no GPU

	Offline     bool
	PullError   string            // every download fails half way with this message
	FreeBytes   int64             // 0 for 80 GB
	Backends    map[string]string // the state of each recipe:backend; nil for DefaultBackends
	ManualSetup bool              // installing a backend answers with a link and does nothing
	Providers   map[string]string // each cloud provider, with the one key that works
	NewHome     bool              // no provider is registered until it is installed
	ProviderURL string            // the address of each; "" for https://NAME.invalid/v1
}

// MissingVariant is the one that no repository has.
const MissingVariant = "Q9"

// Step is a point at which a test can hold the stand-in.
type Step string

// The steps. A held Start has no port yet; a held Answer has sent its first token, a held Prompt none.
const (
	Start  Step = "start"
	Live   Step = "live"
	Health Step = "health"
	Load   Step = "load"
	Unload Step = "unload"
	Prompt Step = "prompt"
	Answer Step = "answer"
	Pull   Step = "pull"
)

// Fault is a recorded failure of chat.
type Fault string

// The faults.
const (
	Overflow  Fault = "overflow"   // the prompt is too long
	SwapRace  Fault = "swap-race"  // another request swapped the model out first
	ChildDies Fault = "child-dies" // in a stream, after the first token
	Crash     Fault = "crash"      // lemond itself exits, before it answers
)

// Model is one entry of the catalog.
type Model struct {
	ID         string
	Labels     []string // with "embeddings" it is an embedding model
	Size       float64  // in GiB if it is Downloaded, and else in GB
	PulledSize float64  // in GiB, once a pull has fetched it; 0 for 3 MiB
	Downloaded bool
	Checkpoint string
	Recipe     string // llamacpp if empty
	File       string // a GGUF file for LlamaServer
	Broken     bool   // its process fails to start

	ResidentMiB    int // memory that its process fills
	TrainedContext int // in tokens; 0 for more than any test asks for
}

// Expand makes a prompt take three quarters of the context, whatever its length.
const Expand = "@expand"

// The one tool that a scripted model calls when it is offered.
const (
	Tool          = "get_weather"
	ToolArguments = `{"city":"Paris"}`
)

// DefaultReply is the answer, token by token.
func DefaultReply() []string { return []string{"Hello", " from", " model", " A", "."} }

// Catalog is the models of a server that has downloaded nothing.
func Catalog() []Model {
	return []Model{
		{ID: "Gemma-4-E4B-it-GGUF", Labels: []string{"chat", "tool-calling", "vision"}, Size: 5.97},
		{ID: "Qwen3-0.6B-GGUF", Labels: []string{"chat", "reasoning"}, Size: 0.38},
		{ID: "SDXL-Turbo", Labels: []string{"image"}, Size: 6.9, Recipe: "sd-cpp"},
		{ID: "gemma4-it-e4b-FLM", Labels: []string{"chat"}, Size: 7.5, Recipe: "flm"},
	}
}

// DefaultModels is the Catalog and two chat models that are ready to load.
func DefaultModels() []Model {
	return append(Catalog(),
		Model{ID: "tiny-a", Labels: []string{"custom", "chat"}, Downloaded: true},
		Model{ID: "tiny-b", Labels: []string{"custom", "chat"}, Downloaded: true})
}

// DefaultBackends are those of a machine without a GPU.
func DefaultBackends() map[string]string {
	return map[string]string{
		"llamacpp:cpu": "installable", "llamacpp:vulkan": "installable", "llamacpp:rocm": "unsupported",
		"llamacpp:cuda": "unsupported", "llamacpp:metal": "unsupported", "flm:npu": "unsupported",
	}
}

// Entry is one thing that the stand-in was asked, or did.
type Entry struct {
	PID  int
	What string // a request without its API prefix, as in "POST /unload"; or one of the words below
	Body string // the request's body, or the model concerned
	Key  string // the request's bearer token
}

// What the stand-in does of its own accord.
const (
	Started    = "started"
	Signalled  = "signalled"
	Loaded     = "loaded"
	Evicted    = "evicted"
	Unloaded   = "unloaded"
	Seated     = "seated"     // a generation took its share of the context
	Answered   = "answered"   // a generation ran to its end
	Overflowed = "overflowed" // an answer failed, as the shared context was full
	Abandoned  = "abandoned"  // a stream's caller left
)
