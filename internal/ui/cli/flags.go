package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
)

func addDataDirFlag(flags *pflag.FlagSet, path *string) {
	flags.StringVar(path, "data-dir", "",
		"where the local server keeps everything (default $XDG_STATE_HOME/piloop, or ~/.local/state/piloop)")
}

func addRepositoryFlag(flags *pflag.FlagSet, name *string) {
	flags.StringVar(name, "repository", "", "which of the Session's repositories, if it has several")
}

func addFormatFlag(command *cobra.Command, value *format, usage string) {
	command.Flags().VarP(value, "output", "o", usage)
	completeFlag(command, "output", cobra.FixedCompletions(value.allowed, cobra.ShellCompDirectiveNoFileComp))
}

// engineFlag is the value of --engine. It may be empty.
type engineFlag string

func (e *engineFlag) String() string { return string(*e) }
func (*engineFlag) Type() string     { return "name" }

func (e *engineFlag) Set(name string) error {
	if !slices.Contains(engines.Names(), name) {
		return fmt.Errorf("it must be %s", strings.Join(engineNames(), " or "))
	}
	*e = engineFlag(name)
	return nil
}

// engineNames lists the engines, with the default first.
func engineNames() []string {
	others := slices.DeleteFunc(engines.Names(), func(name string) bool { return name == engines.Default })
	return append([]string{engines.Default}, others...)
}

func addEngineFlag(command *cobra.Command, name *string) {
	const usage = "record in Settings that new Sessions get this engine: pi, or builtin, which needs no Node"
	command.Flags().Var((*engineFlag)(name), "engine", usage)
	completeFlag(command, "engine", cobra.FixedCompletions(engineNames(), cobra.ShellCompDirectiveNoFileComp))
}

func addModelFlags(flags *pflag.FlagSet, model *models.Flags, purpose string) {
	flags.StringVar(&model.Model, "model", "", purpose+": a name in Settings, or an id or provider/id, which is added there")
	flags.StringVar(&model.BaseURL, "base-url", "", "the model's endpoint, such as http://localhost:11434/v1 for Ollama")
	flags.StringVar(&model.API, "api", "",
		"the endpoint's protocol: "+strings.Join(engine.APIs, ", ")+" (default for a new endpoint the first)")
	flags.Int64Var(&model.ContextWindow, "context-window", 0,
		"how many tokens the model can read (default from the catalogue or the endpoint)")
	flags.StringVar(&model.KeyVariable, "api-key-env", "", "the name of the environment variable that holds the endpoint's key")
}
