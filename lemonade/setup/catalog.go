package setup

import (
	"slices"
	"strings"

	"gaiad/client"
	"gaiad/internal/hardware"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
)

// SetupModel is a model that the setup screens offer.
type SetupModel struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Purpose     string   `json:"purpose"`
	IfSkipped   *string  `json:"if_skipped"`
	Source      *string  `json:"source"`
	Role        Job      `json:"role,omitempty"` // in the plan's models only
	Roles       []Job    `json:"roles"`
	Recipe      string   `json:"recipe"`
	SizeGB      *float64 `json:"size_gb"` // still to fetch
	FullSizeGB  *float64 `json:"full_size_gb"`
	Partial     bool     `json:"partial"` // a download has broken off
	PartialGB   float64  `json:"partial_gb"`
	Downloaded  *bool    `json:"downloaded"`
	InLemonade  bool     `json:"in_lemonade"`
	Planned     bool     `json:"planned"`
	Skipped     bool     `json:"skipped"`
	Selected    bool     `json:"selected"` // planned, and not skipped
	Recommended bool     `json:"recommended"`
	GAIAModel   bool     `json:"gaia_model"`
	ChatChoice  bool     `json:"chat_choice"`
	ReadsImages bool     `json:"reads_images"`
	Support     *string  `json:"support"` // verified or untested, for a chat model
	FeatureTier string   `json:"feature_tier"`
	Fits        *bool    `json:"fits"`
	NeedGB      *float64 `json:"need_gb"`
	CapacityGB  *float64 `json:"capacity_gb"`
	FitReason   *string  `json:"fit_reason"`
	FitCode     *string  `json:"fit_code"` // memory, npu or backend
}

func textsOf(j Job) (purpose, ifSkipped string) {
	switch j {
	case client.JobChat:
		return "Answers questions and runs tools", "Chat needs another model"
	case client.JobVision:
		return "Reads images", "Images need a chat model that reads them"
	case client.JobEmbedding:
		return "Indexes documents and memories for search", "Documents and memories cannot be searched"
	case client.JobSpeech:
		return "Turns speech into text", "No dictation"
	case client.JobVoice:
		return "Reads answers aloud", "No spoken answers"
	case client.JobImage:
		return "Creates images", "No images can be created"
	}
	return "", ""
}

// Catalog lists the planned models, GAIA's others, and any further chat models that the server has downloaded.
func (p Preview) Catalog() (catalog []SetupModel) {
	add := func(m Model) {
		if !slices.ContainsFunc(catalog, func(entry SetupModel) bool { return modelid.Same(entry.ID, m.ID) }) {
			catalog = append(catalog, p.entry(m))
		}
	}
	for _, m := range slices.Concat(p.Plan.Models, p.Plan.Skipped) {
		add(m)
	}
	if !p.Survey.NotLemonade {
		for _, known := range modelid.ChatModels {
			add(p.Survey.Model(known.ID))
		}
		for _, extra := range extras {
			add(p.Survey.Model(extra.id))
		}
	}
	for _, listed := range p.Survey.Catalog {
		if listed.IsDownloaded() && listed.Chats() && listed.Recipe != "cloud" {
			add(p.Survey.Model(listed.ID))
		}
	}
	return append([]SetupModel{}, catalog...)
}

// Roles are the jobs that a model has in a plan whose chat model is chat. Gemma beside a larger model only reads images.
func Roles(m Model, chat string) []Job {
	switch {
	case m.ID == gemma && chat != gemma:
		return []Job{client.JobVision}
	case m.Job == client.JobChat && m.Vision:
		return []Job{client.JobChat, client.JobVision}
	}
	return []Job{m.Job}
}

func (p Preview) entry(m Model) SetupModel {
	s, roles := p.Survey, Roles(m, p.Plan.Chat)
	recommended, _ := s.Recommended()
	_, isExtra := findExtra(m.ID)
	purpose, ifSkipped := textsOf(roles[0])
	entry := SetupModel{
		ID: m.ID, Name: strings.TrimSuffix(modelid.Bare(m.ID), "-GGUF"), Roles: roles, Recipe: m.Recipe, FeatureTier: "full",
		Purpose: purpose, IfSkipped: plain.OrNull(ifSkipped), Source: plain.OrNull(m.Checkpoint),
		Partial: m.PartialBytes > 0, PartialGB: inGB(m.PartialBytes), InLemonade: m.Listed,
		Planned:     slices.ContainsFunc(slices.Concat(p.Plan.Models, p.Plan.Skipped), func(planned Model) bool { return planned.ID == m.ID }),
		Skipped:     s.Skips(m.ID),
		Recommended: m.ID == recommended || slices.Contains(p.Request.Profile.Models, m.ID),
		GAIAModel:   m.MaxWindow > 0 || isExtra, ChatChoice: m.Job == client.JobChat, ReadsImages: m.Vision,
	}
	entry.Selected = entry.Planned && !entry.Skipped
	if m.Bytes > 0 {
		entry.FullSizeGB, entry.NeedGB = new(inGB(m.Bytes)), new(tenths(m.Need(modelid.UsualWindow)))
	}
	if m.Bytes > 0 || m.Downloaded {
		entry.SizeGB = new(inGB(m.PendingBytes()))
	}
	if s.Reachable {
		entry.Downloaded = &m.Downloaded
	}
	switch {
	case m.ID == gemma || m.ID == modelid.Qwen.ID:
		entry.Support = new("verified")
	case entry.ChatChoice:
		entry.Support = new("untested")
	}
	pool := s.Machine.PoolFor(m.Model)
	entry.CapacityGB = plain.OrNull(tenths(pool.GiB * hardware.GBPerGiB))
	switch found := s.obstacle(m); {
	case found.err != nil:
		entry.Fits, entry.FitCode, entry.FitReason = new(false), &found.code, new(found.err.Error())
	case pool.GiB > 0 && m.Bytes > 0:
		entry.Fits = new(true)
	}
	return entry
}
