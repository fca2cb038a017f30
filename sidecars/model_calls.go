package sidecars

import (
	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// NoteModelCall records how an agent's request to the model ended. isStep is false for what may be side work.
func (s *Supervisor) NoteModelCall(id string, isStep bool, failure error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	run := s.runs[id]
	if run == nil || run.process == nil {
		return
	}
	calls := &run.process.modelCalls
	calls.Last = client.ModelCall{Number: calls.Last.Number + 1}
	if failure != nil {
		calls.Last.Error = plain.Cut(fault.WithoutLogTail(failure), 500)
	}
	if isStep {
		calls.LastStep = calls.Last
	}
}
