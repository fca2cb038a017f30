package main

import (
	"context"
	"errors"
	"net/netip"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/daemon/gateway"
	"gaiad/internal/settings"
)

func (a *app) openAICommand() *cobra.Command {
	return parent("openai", "Share the model with any app, at one OpenAI-compatible address",
		a.openAIEnableCommand(), a.openAIDisableCommand(), a.openAIStatusCommand(), a.openAISetupCommand(), a.openAIDefaultCommand(),
		parent("key", "Manage the keys that apps use", a.openAIKeyCreateCommand(), a.openAIKeyListCommand(), a.openAIKeyRevokeCommand(),
			a.openAIKeyAllowanceCommand("allow", "Let a key use cloud models or a server beyond this network, or cause a download", true),
			a.openAIKeyAllowanceCommand("deny", "Take that leave away again", false)))
}

func (a *app) openAIEnableCommand() *cobra.Command {
	var request client.OpenAIEnable
	var ollama bool
	cmd := &cobra.Command{
		Use:   "enable",
		Short: "Open the port, now and at every start",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("port") && (request.Port < 1 || request.Port > 65535) {
				return usageError("--port must be from 1 to 65535")
			}
			if err := completeListen(&request); err != nil {
				return err
			}
			if cmd.Flags().Changed("ollama") {
				request.Ollama = &ollama
			}
			running, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			status, err := running.EnableOpenAI(cmd.Context(), request)
			if err != nil {
				return err
			}
			a.printOpenAIStatus(status)
			if request.Ollama != nil && !ollama {
				a.say("Ollama's port is released")
			}
			if list, err := running.OpenAIKeys(cmd.Context()); err == nil && len(list.Keys) == 0 && status.OllamaURL == "" {
				a.note("Each app needs a key: run `gaiad openai key create NAME`.")
			}
			return nil
		},
	}
	cmd.Flags().IntVar(&request.Port, "port", 0, "listen on port `N`, in place of the last one used")
	cmd.Flags().BoolVar(&ollama, "ollama", false, "also stand in for Ollama on port 11434, for your own programs; --ollama=false ends that")
	cmd.Flags().StringVar(&request.Listen, "listen", "",
		"also listen on this IP `ADDRESS`, for containers and other machines; 127.0.0.1 ends that")
	cmd.Flags().StringVar(&request.TLSCert, "tls-cert", "", "serve TLS on that address, with the certificate in this PEM `FILE`")
	cmd.Flags().StringVar(&request.TLSKey, "tls-key", "", "the certificate's private key, in a PEM `FILE`")
	return cmd
}

// completeListen takes a port out of the address, and makes the paths ones that the daemon can use.
func completeListen(request *client.OpenAIEnable) (err error) {
	if both, err := netip.ParseAddrPort(request.Listen); err == nil {
		if request.Port != 0 && request.Port != int(both.Port()) {
			return usageError("--listen and --port name different ports")
		}
		request.Listen, request.Port = both.Addr().String(), int(both.Port())
	}
	if request.TLSCert == "" && request.TLSKey == "" {
		return nil
	}
	if request.Listen == "" || request.TLSCert == "" || request.TLSKey == "" {
		return usageError("--tls-cert and --tls-key go together, and with --listen")
	}
	request.TLSCert, err = filepath.Abs(request.TLSCert)
	if err == nil {
		request.TLSKey, err = filepath.Abs(request.TLSKey)
	}
	return err
}

func (a *app) openAIDisableCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "disable",
		Short: "Close the port, keeping its number and the keys",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			status, err := a.askOpenAI(cmd.Context(), (*client.Client).DisableOpenAI, settings.Changes{"openai_enabled": false})
			if err == nil {
				a.printOpenAIStatus(status)
			}
			return err
		},
	}
}

func (a *app) openAIStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the port's address, or why it is closed",
		Long:  "Show the port's address, or why it is closed. It exits 1 if the port is not as the settings ask.",
		Args:  cobra.NoArgs,
	}
	return reports(a, cmd, func(ctx context.Context, _ []string) (client.OpenAIStatus, error) {
		return a.askOpenAI(ctx, (*client.Client).OpenAIStatus, nil)
	}, a.printOpenAIStatus, func(status client.OpenAIStatus) error { return exitUnless(status.Problem == "", exitFailure) })
}

// askOpenAI has a running daemon answer. With none, it saves changes and goes by the settings, rather than start one.
func (a *app) askOpenAI(
	ctx context.Context, ask func(*client.Client, context.Context) (client.OpenAIStatus, error), changes settings.Changes,
) (status client.OpenAIStatus, err error) {
	running, err := client.Attach(ctx)
	if err == nil {
		return ask(running, ctx)
	}
	if !errors.Is(err, client.ErrNotRunning) {
		return status, err
	}
	err = settings.Save(a.paths, changes)
	if err != nil {
		return status, err
	}
	saved, err := settings.Load(a.paths.Settings())
	status = gateway.StatusOf(saved)
	if status.Enabled {
		status.Problem = "gaiad is not running; start it with `gaiad start`"
	}
	return status, err
}

var anyAddress = strings.NewReplacer("//0.0.0.0:", "//THIS-MACHINE:", "//[::]:", "//THIS-MACHINE:")

func (a *app) printOpenAIStatus(status client.OpenAIStatus) {
	switch {
	case status.Listening:
		a.say("The OpenAI API is at %s", status.BaseURL)
	case status.Enabled:
		a.say("The OpenAI port is enabled, but closed")
	default:
		a.say("The OpenAI port is off; `gaiad openai enable` opens it")
	}
	if status.OllamaURL != "" {
		a.say("Ollama's apps reach it at %s, with no key", status.OllamaURL)
	}
	if status.Listening && status.NetworkURL != "" {
		a.say("Containers and other machines reach it at %s", anyAddress.Replace(status.NetworkURL))
	}
	if status.Listening && status.Warning != "" {
		a.note("Warning: %s. Add --tls-cert and --tls-key, or end it with `gaiad openai enable --listen 127.0.0.1`.", status.Warning)
	}
	if status.OpenRequests > 0 {
		a.say("Open requests: %d", status.OpenRequests)
	}
	if status.Problem != "" {
		a.say("Problem: %s", status.Problem)
	}
}
