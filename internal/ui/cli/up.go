package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/server"
	"github.com/piloop/piloop/internal/storage/datadir"
)

func newUp() *cobra.Command {
	var dataDir, purpose string
	var opts server.Options
	command := &cobra.Command{
		Use:   "up",
		Short: "Run the API server, the controller and the node agent, in the foreground",
		Long: `Run the API server, the controller and the node agent in one process, in the foreground.

If there are no Settings yet, they are made from the flags, or from the first provider's key that is set,
such as ANTHROPIC_API_KEY or OPENAI_API_KEY. They refer to the variable, and never hold the key.`,
		Example: `  ANTHROPIC_API_KEY=… piloop up
  piloop up --model qwen3:8b --base-url http://localhost:11434/v1`,
		Args:        cobra.NoArgs,
		Annotations: serves,
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := datadir.Resolve(dataDir)
			if err != nil {
				return err
			}
			opts.Dir = dir
			opts.Replaceable = purpose != ""
			opts.Provisional = local.Purpose(purpose) == local.ToLook
			if err := validateUp(opts); err != nil {
				return err
			}
			openLog(command, &opts.Output)
			opts.Ready = func(settings *v1alpha1.Settings) { printReady(command.OutOrStdout(), opts.Dir, settings) }
			return server.Up(command.Context(), opts)
		},
	}
	flags := command.Flags()
	addDataDirFlag(flags, &dataDir)
	addModelFlags(flags, &opts.Model, "the default model")
	addEngineFlag(command, &opts.Engine)
	addNodeFlags(flags, &opts.NodeOptions)
	addMetricsFlag(flags, &opts.Output, "")
	flags.DurationVar(&opts.IdleTimeout, "idle-timeout", 0, "exit after so long with no Turn and no client (default never)")
	flags.StringVar(&purpose, local.PurposeFlag, "", "why a client has started this server")
	flags.Lookup(local.PurposeFlag).Hidden = true
	return command
}

func validateUp(opts server.Options) error {
	if opts.IdleTimeout < 0 {
		return errors.New("--idle-timeout must not be negative")
	}
	if err := validateNode(opts.NodeOptions); err != nil {
		return err
	}
	return opts.Model.Validate()
}

func printReady(out io.Writer, dir datadir.Dir, settings *v1alpha1.Settings) {
	model := "none; apply Settings, or " + strings.TrimPrefix(models.ErrNone.Error(), "no model is configured: ")
	if settings != nil {
		located, _ := models.Locate(*settings.Spec.Model(""), os.Getenv) // The status of Settings reports a failure.
		model = located.Name + " at " + located.BaseURL
	}
	fmt.Fprintf(out, `piloop is ready. Ctrl-C stops it.

  Kubeconfig: %s
  Model:      %s

In another terminal:

  export KUBECONFIG=%s
  piloop run "Say hello."
  kubectl get piloop

`, dir.Kubeconfig(), model, shellescape.Quote(dir.Kubeconfig()))
}
