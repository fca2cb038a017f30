package main

import (
	"strings"

	"gaiad/integration/standin/lemond/script"
)

// think spends the request's tokens on reasoning first, so an answer can end in length with no content.
func (g *generation) think(behaviour script.Behaviour) {
	g.reasoning = behaviour.Reasoning
	if limit := g.MaxTokens; limit > 0 && len(g.reasoning)+len(g.tokens) > limit {
		g.reasoning = g.reasoning[:min(limit, len(g.reasoning))]
		g.tokens, g.finish = g.tokens[:limit-len(g.reasoning)], "length"
	}
	if behaviour.Length {
		g.finish = "length"
	}
}

func (g generation) streamReasoning() {
	for _, token := range g.reasoning {
		g.delta(object{"reasoning_content": token}, nil)
	}
}

func (g generation) message() object {
	message := object{"role": "assistant", "content": strings.Join(g.tokens, "")}
	if len(g.reasoning) > 0 {
		message["reasoning_content"] = strings.Join(g.reasoning, "")
	}
	if g.calls != nil {
		message["tool_calls"] = g.calls
	}
	return message
}
