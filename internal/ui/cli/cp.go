package cli

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/internal/storage/archive"
)

func newCopy() *cobra.Command {
	var target target
	command := &cobra.Command{
		Use:   "cp session/NAME:PATH DESTINATION",
		Short: "Fetch a file or a directory from a Session's work directory",
		Long: `Fetch a file or a directory. PATH is relative to the work directory, so a repository's files are
below its name. As with cp, a DESTINATION that is a directory gets the copy within it.`,
		Example: `  piloop cp session/demo:app/report.md .
  piloop cp session/demo:app/dist ./built`,
		ValidArgsFunction: target.completeSource,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) != 2 || !strings.Contains(args[0], ":") {
				return errors.New("name a source and a destination, as in: piloop cp session/demo:app/report.md report.md")
			}
			session, source, _ := strings.Cut(args[0], ":")
			c, key, err := target.connectToSession(command, []string{session})
			if err != nil {
				return err
			}
			files, err := c.Files(command.Context(), key, source)
			if err != nil {
				return err
			}
			defer files.Close()
			dir, name := copyDestination(source, args[1])
			leftOut, err := archive.Extract(files, dir, name)
			for _, what := range leftOut {
				note(command, "Left out %s.", what)
			}
			return err
		},
	}
	target.addFlags(command)
	return command
}

// copyDestination returns the directory that gets the copy, and the copy's name there.
func copyDestination(source, destination string) (dir, name string) {
	info, err := os.Stat(destination)
	if err == nil && info.IsDir() {
		return destination, path.Base(path.Clean(source))
	}
	return filepath.Dir(filepath.Clean(destination)), filepath.Base(destination)
}
