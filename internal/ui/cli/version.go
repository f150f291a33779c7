package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/internal/version"
	"github.com/piloop/piloop/pkg/piexec"
)

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print piloop's version",
		Example: "  piloop version",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(command.OutOrStdout(), "piloop %s (%s, %s/%s), for Pi %s or later\n",
				version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH, piexec.MinVersion)
			return err
		},
	}
}
