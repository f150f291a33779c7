package cli

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
)

func addDataDirFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, "data-dir", "", "where the local server keeps everything (default $XDG_STATE_HOME/piloop, or ~/.local/state/piloop)")
}

func addRepositoryFlag(flags *pflag.FlagSet, name *string) {
	flags.StringVar(name, "repository", "", "which of the Session's repositories, if it has several")
}

func addFormatFlag(command *cobra.Command, value *format, usage string) {
	command.Flags().VarP(value, "output", "o", usage)
	completeFlag(command, "output", cobra.FixedCompletions(value.allowed, cobra.ShellCompDirectiveNoFileComp))
}

func addEngineFlag(command *cobra.Command, chosen *models.Engine) {
	command.Flags().Var(chosen, "engine", "record in Settings that new Sessions get this engine: pi, or builtin, which needs no Node")
	completeFlag(command, "engine", cobra.FixedCompletions([]string{v1alpha1.EnginePi, v1alpha1.EngineBuiltin}, cobra.ShellCompDirectiveNoFileComp))
}

func addModelFlags(flags *pflag.FlagSet, model *models.Flags, purpose string) {
	flags.StringVar(&model.Model, "model", "", purpose+": a name in Settings, or an id or provider/id, which is added there")
	flags.StringVar(&model.BaseURL, "base-url", "", "the model's endpoint, such as http://localhost:11434/v1 for Ollama")
	flags.StringVar(&model.API, "api", "", "the endpoint's protocol: "+strings.Join(engine.APIs, ", ")+" (default for a new endpoint the first)")
	flags.Int64Var(&model.ContextWindow, "context-window", 0, "how many tokens the model can read (default from the catalogue or the endpoint)")
	flags.StringVar(&model.KeyVariable, "api-key-env", "", "the name of the environment variable that holds the endpoint's key")
}
