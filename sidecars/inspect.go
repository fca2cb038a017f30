package sidecars

import (
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/proctree"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
	"gaiad/sidecars/internal/installed"
)

// Inspection is what the disk says of a home's agents.
type Inspection struct {
	Verified           []string         // the installed agents whose digests match
	Broken             []client.Problem // the agents that could not be started
	DefinitionProblems []client.Problem // what is wrong with the files of the user's own agents
}

// Inspect hashes every installed agent and reads every definition. It needs no daemon, and changes nothing.
func Inspect(paths home.Paths) (found Inspection, err error) {
	c, err := openCatalog(paths)
	if err != nil {
		return found, err
	}
	specs, faults := c.all()
	found.DefinitionProblems = problemsOf(faults)
	for _, id := range slices.Sorted(maps.Keys(specs)) {
		spec, problem := specs[id], client.Problem{Kind: "agent", Subject: id}
		if _, fixed := c.fixed[id]; !fixed {
			if err := spec.checkCommand(); err != nil {
				problem.Cause = fmt.Sprintf("%s cannot run: %v", id, err)
				problem.Fix = "restore that, correct " + ownPath(paths, id) + ", or run `gaiad agents remove " + id + "`"
			}
		} else if spec.command == nil {
			if _, err := c.verifiedBinary(spec); err == nil {
				found.Verified = append(found.Verified, id)
			} else if errors.Is(err, errFlagshipMissing) {
				parts := fault.Explain(err)
				problem.Cause, problem.Fix = parts.Cause, parts.Remedy
			} else if !errors.Is(err, installed.ErrNotInstalled) {
				problem.Cause = fmt.Sprintf("the install of %s is damaged: %v", id, errors.Unwrap(err))
				problem.Fix = "run `gaiad hub install " + id + "` to replace it"
			}
		}
		if problem.Cause != "" {
			found.Broken = append(found.Broken, problem)
		}
	}
	return found, nil
}

func (s spec) checkCommand() error {
	if s.dir != "" && !safefile.IsFolder(s.dir) {
		return fmt.Errorf("its folder %s is missing", s.dir)
	}
	_, err := exec.LookPath(s.command[0])
	return err
}

// Recorded lists, by agent, the live processes of the spawns in the pid file.
// In a home with no daemon, these are what Reap would end.
func Recorded(paths home.Paths) map[string][]proc.Process {
	var entries []pidEntry
	if textfile.ReadJSON(paths.InHost(pidFileName), &entries) != nil || len(entries) == 0 {
		return nil
	}
	table, _ := proc.Scan() // without it, none can be proved
	alive := map[string][]proc.Process{}
	for _, e := range entries {
		var members []proc.Process
		if e.Ours != nil {
			members = proctree.Survivors(table, proc.Process{PID: e.PID, StartID: e.Ours.StartID}, e.Ours.Mark)
		} else if leader, err := proc.Find(e.PID); err == nil && e.matches(leader.Process) {
			members = append([]proc.Process{leader.Process}, table.Descendants(leader.Process)...)
		}
		if len(members) > 0 {
			alive[e.AgentID] = append(alive[e.AgentID], members...)
		}
	}
	return alive
}
