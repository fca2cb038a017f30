package gateway

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"gaiad/daemon/models"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/proc"
)

// ollamaVersion is the release whose API gaiad serves. Clients turn features on by it.
const ollamaVersion = "0.16.1"

// ollamaModel is an entry of /api/tags or /api/ps.
type ollamaModel struct {
	Name       string        `json:"name"`
	Model      string        `json:"model"`
	ModifiedAt time.Time     `json:"modified_at"`
	Size       int64         `json:"size"`
	Digest     string        `json:"digest"`
	Details    ollamaDetails `json:"details"`
	Context    int           `json:"context_length,omitempty"`

	// These are of a loaded model, whose Size is the memory that it takes.
	SizeOnGPU int64     `json:"size_vram,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

type ollamaDetails struct {
	Format   string   `json:"format"`
	Family   string   `json:"family"`
	Families []string `json:"families"`

	Parameters   string `json:"parameter_size,omitempty"`
	Quantization string `json:"quantization_level,omitempty"`
}

// details goes by the recipe where there are no facts.
func (e entry) details(facts models.Facts) ollamaDetails {
	family := cmp.Or(facts.Architecture, e.Recipe, "model")
	details := ollamaDetails{Family: family, Families: []string{family}, Quantization: facts.Quantization}
	if facts.Parameters > 0 {
		details.Parameters = plain.Count(facts.Parameters)
	}
	if e.Recipe == "llamacpp" {
		details.Format = "gguf"
	}
	return details
}

// stored is the model under the name that its server knows.
func (e entry) stored() modelserver.Model {
	e.ID = cmp.Or(e.standsFor, e.ID)
	return e.Model
}

type ollamaList struct {
	Models []ollamaModel `json:"models"`
}

func (x *exchange) sendOllamaList(entries []entry, describe func(context.Context, entry) ollamaModel) error {
	ctx, cancel := context.WithTimeout(x.waiting, listLimit)
	defer cancel()
	list := ollamaList{Models: []ollamaModel{}}
	for _, e := range entries {
		list.Models = append(list.Models, describe(ctx, e))
	}
	return x.sendJSON(list)
}

// describeStored reads no header, since a list may have hundreds of models.
func (x *exchange) describeStored(ctx context.Context, e entry) ollamaModel {
	name := e.ID
	if !strings.Contains(name, ":") {
		name += latestTag
	}
	size, modified := x.gateway.Models.OnDisk(ctx, e.stored())
	if size == 0 {
		var created int64
		_ = json.Unmarshal(e.fields["created"], &created)
		modified = time.Unix(min(max(created, 0), math.MaxUint32), 0)
	}
	return ollamaModel{
		Name: name, Model: name, ModifiedAt: modified.UTC(), Size: cmp.Or(size, e.Bytes()),
		Details: e.details(models.Facts{}), Context: e.context, Digest: digestOf(cmp.Or(e.Checkpoint, e.ID)),
	}
}

// digestOf serves clients that only tell models apart by it.
func digestOf(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name))) }

// forever is far enough ahead for Ollama's command to print that word.
const forever = 100 * 365 * 24 * time.Hour

func (x *exchange) describeLoaded(ctx context.Context, e entry) ollamaModel {
	model := x.describeStored(ctx, e)
	model.ExpiresAt = time.Now().Add(forever)
	if server, err := x.gateway.Models.Locate(); err == nil && !server.External {
		resident, _ := proc.Process{PID: e.resident.PID}.Memory() // which lacks what a GPU holds
		model.Size = max(model.Size, resident)
		model.ExpiresAt = cmp.Or(x.gateway.Models.Expiry(e.ID), model.ExpiresAt)
	}
	if e.resident.Device != "cpu" && e.resident.Options.Backend != "cpu" {
		model.SizeOnGPU = model.Size
	}
	return model
}

// show describes a model to editors, which size their prompts by it.
func (x *exchange) show(entries []entry, prefs models.Prefs) error {
	model, listed := findEntry(entries, x.upload.model)
	if !listed && prefs.Default != "" {
		model, listed = findEntry(entries, prefs.Default)
	}
	if !listed {
		return errNoSuchModel(x.upload.model)
	}
	var shown struct {
		Details      ollamaDetails              `json:"details"`
		Capabilities []string                   `json:"capabilities"`
		Info         map[string]json.RawMessage `json:"model_info"`
		Parameters   string                     `json:"parameters"`
		Template     string                     `json:"template"`
	}
	ctx, cancel := context.WithTimeout(x.waiting, listLimit)
	defer cancel()
	shown.Details, shown.Capabilities = model.details(x.gateway.Models.Facts(ctx, model.stored())), model.capabilities()
	family := shown.Details.Family
	shown.Info = map[string]json.RawMessage{"general.architecture": jsonLine(family)}
	if model.context > 0 {
		shown.Info[family+".context_length"], shown.Parameters = jsonLine(model.context), fmt.Sprint("num_ctx ", model.context)
	}
	return x.sendJSON(shown)
}

func (e entry) capabilities() []string {
	if !e.Chats() {
		return []string{"embedding"}
	}
	able := []string{"completion"}
	// llama-server lets any model call tools, and a server that gives no labels must be asked to find out.
	if e.Recipe == "llamacpp" || e.Recipe == "" || slices.Contains(e.Labels, "tool-calling") {
		able = append(able, "tools")
	}
	if slices.Contains(e.Labels, "vision") {
		able = append(able, "vision")
	}
	if slices.Contains(e.Labels, "reasoning") {
		able = append(able, "thinking")
	}
	return able
}
