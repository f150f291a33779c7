package cli

import (
	"errors"
	"io"
	"log/slog"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/standby"
	"github.com/piloop/piloop/internal/server"
)

const (
	// defaultMaxTurns does not follow the number of cores, because a Turn mostly waits for its model.
	defaultMaxTurns = 8

	defaultPort           = 9443
	defaultMetricsAddress = ":9480"

	// servesAnnotation marks a command that keeps a log. Clients report failures themselves.
	servesAnnotation = "serves"
)

var serves = map[string]string{servesAnnotation: "true"}

func addNodeFlags(flags *pflag.FlagSet, opts *server.NodeOptions) {
	flags.IntVar(&opts.MaxTurns, "max-turns", defaultMaxTurns, "how many Turns run at once")
	flags.IntVar(&opts.Standbys, "standby", standby.DefaultSize,
		"how many idle Sessions have their next Pi started ahead, at about 110 MB each; 0 for none")
	flags.DurationVar(&opts.StandbyTimeout, "standby-timeout", standby.DefaultTimeout, "how long an idle Session keeps that Pi")
	flags.DurationVar(&opts.CleanupTimeout, "cleanup-timeout", node.DefaultCleanupTimeout,
		"how long a Turn's processes get to end before it shows CleanupPending")
}

func validateNode(opts server.NodeOptions) error {
	switch {
	case opts.MaxTurns < 1 || opts.MaxTurns > 10000:
		return errors.New("--max-turns must be between 1 and 10000")
	case opts.Standbys < 0 || opts.Standbys > 1000:
		return errors.New("--standby must be between 0 and 1000")
	case opts.CleanupTimeout <= 0 || opts.StandbyTimeout <= 0:
		return errors.New("--cleanup-timeout and --standby-timeout must be positive, such as 10s")
	}
	return nil
}

func addMetricsFlag(flags *pflag.FlagSet, output *server.Output, defaultAddress string) {
	flags.StringVar(&output.MetricsAddress, "metrics-address", defaultAddress,
		"where /metrics, /healthz and /readyz are served, to anyone; empty for nowhere")
}

// openLog sends the server's log, and the errors of its libraries, to stderr.
func openLog(command *cobra.Command, output *server.Output) {
	libraries := &mutingWriter{Writer: command.ErrOrStderr()}
	output.Logger = newLogger(command.ErrOrStderr(), slog.LevelInfo)
	output.LibraryLogger = newLogger(libraries, slog.LevelError)
	output.Stopping = func() {
		libraries.muted.Store(true) // They report each request that the stop cuts short.
		output.Logger.Info("Stopping. Signal again to stop at once.")
	}
	logLibrariesTo(output.LibraryLogger)
}

func newLogger(out io.Writer, level slog.Level) logr.Logger {
	return logr.FromSlogHandler(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
}

// mutingWriter can be muted. A log level cannot do that, because errors pass every level.
type mutingWriter struct {
	io.Writer
	muted atomic.Bool
}

func (m *mutingWriter) Write(p []byte) (int, error) {
	if m.muted.Load() {
		return len(p), nil
	}
	return m.Writer.Write(p)
}
