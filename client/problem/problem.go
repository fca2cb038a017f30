// Package problem turns errors into client.Problem, the one type by which gaiad says what is wrong now.
package problem

import (
	"errors"
	"fmt"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/remedy"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
)

// From takes an error's cause, remedy and log tail from its fields, also when it has crossed the API.
func From(kind, subject string, err error) client.Problem {
	parts := fault.Explain(err)
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Cause != "" {
		parts = fault.Parts{Cause: refusal.Cause, Remedy: refusal.Remedy, LogTail: refusal.LogTail}
	}
	return client.Problem{Kind: kind, Subject: subject, Cause: parts.Cause, Fix: parts.Remedy, LogTail: parts.LogTail}
}

// InSettings lists what is wrong with config.json, gaiad.toml, policy.json and the choice of model server, and any lost file.
func InSettings(paths home.Paths) []client.Problem {
	problems := []client.Problem{}
	add := func(path string, err error) {
		if err != nil {
			problems = append(problems, InFile(path, err))
		}
	}
	_, err := settings.LoadConfig(paths.Config)
	add(paths.Config, err)
	if _, choiceErr := lemonade.Choose(paths); err == nil && choiceErr != nil {
		problems = append(problems, From("config", "", choiceErr))
	}
	_, err = settings.Load(paths.Settings())
	add(paths.Settings(), err)
	_, err = settings.LoadPolicy(paths)
	add(settings.PolicyPath(paths), err)
	if err := statefile.LostChoices(paths); err != nil {
		problems = append(problems, From("config", paths.Host, err))
	}
	for _, ignored := range settings.IgnoredKeys(paths) {
		cause := fmt.Sprintf("the key %.64q in %s is ignored", ignored.Key, ignored.Path)
		problems = append(problems, client.Problem{Kind: "config", Subject: ignored.Path, Cause: cause, Fix: ignored.Advice})
	}
	return problems
}

// InFile is the problem of a settings file that cannot be used.
func InFile(path string, err error) client.Problem {
	found := From("config", path, err)
	found.Fix = "correct the file, or go back to the defaults with `" + remedy.MoveAside(path) + "`"
	return found
}

// OfServer is the problem of an external server that would not list its models.
func OfServer(address string, err error) client.Problem {
	found := client.Problem{
		Kind: "lemonade", Subject: address, Cause: "the external server does not work: " + err.Error(),
		Fix: remedy.ForExternalServer,
	}
	if modelserver.RefusesKey(err) {
		found.Cause = "the model server at " + address + " wants a key, or another one"
		found.Fix = "set LEMONADE_API_KEY, or run `gaiad init --lemonade-url " + remedy.Quote(address) + " --api-key-stdin`"
	}
	return found
}
