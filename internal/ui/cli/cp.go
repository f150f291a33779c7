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
			c, key, err := target.openSession(command, []string{session})
			if err != nil {
				return err
			}
			dir, top := filepath.Dir(filepath.Clean(args[1])), filepath.Base(args[1])
			if info, err := os.Stat(args[1]); err == nil && info.IsDir() {
				dir, top = args[1], path.Base(path.Clean(source))
			}
			files, err := c.Request("GET", key, "files").Param("path", source).Stream(command.Context())
			if err != nil {
				return err
			}
			defer files.Close()
			skipped, err := archive.Extract(files, dir, top)
			for _, link := range skipped {
				note(command, "Left out %s: it is a link that may lead out of the copy.", link)
			}
			return err
		},
	}
	target.addFlags(command)
	return command
}
