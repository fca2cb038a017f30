package setup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/lemonade/setup/gpumemory"
)

// Request is what to plan for.
type Request struct {
	Profile   Profile
	ChatModel string // stands for the default_model setting
	SkipChat  bool   // chat runs in the cloud
	Extra     []string
}

// Plan is what a request needs on one server.
type Plan struct {
	Models     []Model // in the order of their tests, which leaves the chat model loaded
	Skipped    []Model // left out by skipped_models
	Backends   []string
	Chat       string // the model that will answer; empty if the plan has none
	UserSet    bool   // the user chose it
	NewDefault bool   // it is saved as default_model once it works
	Warnings   []string
	Notes      []string // why a larger model was passed over, and what would allow it

	// Refusal says why the plan cannot be carried out. It is a *NoFit if the user may overrule it.
	Refusal error
}

// Plan decides what a request needs.
func (s Survey) Plan(request Request) (p Plan) {
	if s.NotLemonade {
		return s.planWithoutLemonade(request)
	}
	for _, id := range request.Extra {
		p.add(s.Model(id))
	}
	for _, id := range s.wanted(request, &p) {
		switch m := s.Model(id); {
		case request.SkipChat && m.Job == client.JobChat:
			continue
		case s.Skips(id):
			p.Skipped = append(p.Skipped, m)
		default:
			p.add(m)
			if m.Job == client.JobChat {
				p.Chat = m.ID
			}
		}
	}
	p.NewDefault = !p.UserSet && p.Chat == modelid.Qwen.ID
	slices.SortStableFunc(p.Models, func(a, b Model) int { return chatLast(a) - chatLast(b) })
	s.checkModels(&p)
	return p
}

// wanted lists the profile's models, with the chat model after any other that can chat.
func (s Survey) wanted(request Request, p *Plan) []string {
	ids, chosen := slices.Clone(request.Profile.Models), request.ChatModel
	if request.Profile.choosesChat {
		chosen = cmp.Or(chosen, s.Choices.DefaultModel)
	}
	switch m := s.Model(chosen); {
	case request.SkipChat, m.Recipe == "cloud", chosen == "" && (!request.Profile.choosesChat || !s.Reachable):
		return ids
	case chosen == "":
		return s.addLarger(ids, p)
	case s.Reachable && !m.Obtainable() && s.CheckRuns(m) == nil:
		p.Warnings = append(p.Warnings, fmt.Sprintf("the server does not know the chat model %s; see `gaiad config get default_model`", chosen))
		return ids
	case request.Profile.choosesChat:
		ids = slices.DeleteFunc(ids, func(id string) bool { return id == gemma })
	}
	p.UserSet = true
	return append(ids, chosen)
}

func (s Survey) addLarger(ids []string, p *Plan) []string {
	recommended, passedOver := s.Recommended()
	if passedOver == "" {
		return append(ids, recommended)
	}
	p.Notes = append(p.Notes, fmt.Sprintf("the larger model %s was passed over: %s", modelid.Qwen.ID, passedOver))
	if advice := gpumemory.Advise(s.Machine); advice != nil {
		p.Notes = append(p.Notes, advice.Error())
	}
	return ids
}

func (p *Plan) add(m Model) {
	p.Models = append(slices.DeleteFunc(p.Models, func(other Model) bool { return other.ID == m.ID }), m)
}

func chatLast(m Model) int {
	if m.Job == client.JobChat {
		return 1
	}
	return 0
}

// checkModels lets memory refuse only a chat model that the user chose and that is yet to be downloaded.
func (s Survey) checkModels(p *Plan) {
	var tooLarge error
	for _, m := range p.Models {
		switch found := s.obstacle(m); {
		case found.code == lacksMemory && p.UserSet && m.ID == p.Chat && !m.Downloaded:
			tooLarge = found.err
		case found.code == lacksMemory:
			p.Warnings = append(p.Warnings, found.err.Error())
		case found.err != nil:
			p.Refusal = cmp.Or(p.Refusal, found.err)
		}
		if spec, _ := s.backendFor(m); spec != "" && !slices.Contains(p.Backends, spec) {
			p.Backends = append(p.Backends, spec)
		}
	}
	p.Refusal = cmp.Or(p.Refusal, tooLarge)
}

func (s Survey) planWithoutLemonade(request Request) Plan {
	id := cmp.Or(request.ChatModel, modelserver.ChatModel(s.Choices.ChatModel(), s.Catalog))
	switch {
	case request.SkipChat:
		return Plan{}
	case id == "":
		return Plan{Refusal: fault.Errorf("the server lists no chat model, and is no Lemonade that gaiad could download one to").
			Fix("add one there")}
	}
	return Plan{Models: []Model{{Model: modelid.Model{ID: id}, Job: client.JobChat, Listed: true, Downloaded: true}}, Chat: id}
}

// Missing lists the models still to download.
func (p Plan) Missing() []Model {
	return slices.DeleteFunc(slices.Clone(p.Models), func(m Model) bool { return m.Downloaded })
}

// HardRefusal is the Refusal, unless the user may overrule that.
func (p Plan) HardRefusal() error {
	if _, overridable := errors.AsType[*NoFit](p.Refusal); overridable {
		return nil
	}
	return p.Refusal
}

// Lines describes each model for a person.
func (p Plan) Lines() (lines []string) {
	for _, m := range p.Models {
		state := plain.Bytes(m.Bytes)
		switch {
		case m.Downloaded:
			state = "already downloaded"
		case m.Bytes == 0:
			state = "size unknown"
		case m.PartialBytes > 0:
			state = plain.Bytes(m.PendingBytes()) + " left of " + state
		}
		lines = append(lines, fmt.Sprintf("%s (%s)", m.ID, state))
	}
	for _, m := range p.Skipped {
		lines = append(lines, m.ID+" (left out by skipped_models)")
	}
	return lines
}
