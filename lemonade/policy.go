package lemonade

import (
	"context"
	"net/http"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/settings"
	"gaiad/internal/watched"
)

const policyCheck = 2 * time.Second

// AllowCloud is nil if network_policy lets cloud models be used. It takes a policy that cannot be read as a no.
func AllowCloud(paths home.Paths) error {
	policy, err := settings.LoadPolicy(paths)
	if err != nil {
		return fault.New(http.StatusConflict, "cannot tell whether cloud models are allowed: %w", err)
	}
	if policy.LocalOnly() {
		return fault.New(http.StatusConflict, "cloud models are turned off, because network_policy is local_ai_only").
			Fix("run `gaiad config set network_policy cloud_allowed` to use them")
	}
	return nil
}

// localOnly is false of a file that is being edited, since a key that is taken may not be ours to give back.
func localOnly(paths home.Paths) bool {
	policy, err := settings.LoadPolicy(paths)
	return err == nil && policy.LocalOnly()
}

// FollowPolicy applies each change of network_policy to the running Lemonade, which GAIA's programs call directly.
func (k Keys) FollowPolicy(ctx context.Context) {
	read := watched.NewStamp(settings.PolicyPath(k.Paths))
	for clock.AwaitTick(ctx, policyCheck) {
		if read.Outdated() {
			read = watched.NewStamp(settings.PolicyPath(k.Paths))
			k.HandBack(ctx)
		}
	}
}

func (k Keys) disarm(ctx context.Context, provider cloudProvider) {
	if provider.FromCall {
		k.Events.Info("key.taken", provider.Name, "taking the key of %s from Lemonade: network_policy is local_ai_only", provider.Name)
		k.takeBack(ctx, provider.Name)
	}
	if provider.FromEnv {
		k.Events.Warn("key.kept", provider.Name,
			"Lemonade has the key of %s in its environment; run `gaiad lemonade stop` to end that", provider.Name)
	}
}
