package setup

import (
	"context"

	"gaiad/internal/gaiapkg"
	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/lemonade"
	"gaiad/sidecars"
)

// MakePreview says what Run would do, as far as that can be told without a server if none answers. It downloads and
// saves nothing. It starts a Lemonade that is installed and stopped, unless connect is nil.
func MakePreview(ctx context.Context, paths home.Paths, options Options, connect Connect) (Preview, error) {
	r, err := newRun(paths, options, connect, nil)
	if err != nil {
		return Preview{}, err
	}
	defer r.close()
	r.survey.Choices, err = settings.LoadChoices(paths.Config)
	if err != nil {
		return Preview{}, err
	}
	if err := r.pickServer(ctx); err != nil {
		return Preview{}, err
	}
	installed := len(lemonade.Installed(paths)) > 0
	current, err := lemonade.Choose(paths) // the daemon starts its own only while that is the one in use
	if err != nil && r.external == nil && !r.OwnServer {
		return Preview{}, err
	}
	server, err := lemonade.Own(paths)
	if r.external != nil || (connect != nil && installed && !current.External()) {
		server, err = r.server(ctx)
	}
	if err == nil {
		err = r.takeSurvey(ctx, server)
	}
	if err != nil && (!IsDown(err) || r.survey.Reachable) {
		return Preview{}, err
	}
	return Preview{
		Survey: r.survey, Request: r.request(), Plan: r.survey.Plan(r.request()),
		Home: paths.Root, GAIAVersion: gaiapkg.Find(paths).Version,
		AgentInstalled: r.hasFlagship(), AgentVersion: sidecars.FlagshipVersion(paths),
		ServerVersion: lemonade.Standalone(paths).Status(ctx).Embedded.WantedVersion, ServerInstalled: installed,
	}, nil
}
