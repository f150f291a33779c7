// Package cli is the piloop command, with one file for each subcommand.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/piloop/piloop/internal/ui/transcript"
)

// exitInterrupted is the shell's convention for Ctrl-C.
const exitInterrupted = 130

// The names under which the binary can run. kubectl uses the last two to find a plugin and its completion.
const (
	program         = "piloop"
	plugin          = "kubectl-piloop"
	pluginCompleter = "kubectl_complete-piloop"
)

func invokedAs() string {
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	if name == plugin || name == pluginCompleter {
		return name
	}
	return program
}

// errReported fails the command without repeating what the transcript has said.
var errReported = errors.New("the Turn did not succeed")

// needsReport reports whether the user has yet to be told of the error. Whoever has pressed Ctrl-C knows of that.
func needsReport(err error) bool {
	return err != nil && !errors.Is(err, errReported) && !errors.Is(err, context.Canceled)
}

// Main runs the command line, and returns the exit status.
func Main() int {
	ctx := untilSignal()
	root := newRoot()
	if invokedAs() == pluginCompleter {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if needsReport(err) {
		fmt.Fprintln(os.Stderr, "piloop:", transcript.Safe(err.Error()))
	}
	if ctx.Err() != nil {
		return exitInterrupted
	}
	return 1
}

// untilSignal ends with the first SIGINT or SIGTERM. The second ends the process at once.
func untilSignal() context.Context {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		cancel()
		<-signals
		os.Exit(exitInterrupted)
	}()
	return ctx
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   program,
		Short: "Run the Pi coding agent as Kubernetes resources",
		Example: `  piloop run "Write a script that prints the first ten primes, and run it."
  piloop run --continue "Now add a test."
  piloop chat --repo .
  piloop dashboard`,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRun: func(command *cobra.Command, _ []string) {
			if command.Annotations[servesAnnotation] == "" {
				logLibrariesTo(logr.Discard())
			}
		},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, command.CommandPath())
	})
	if invokedAs() != program {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl piloop"}
	}
	cobra.EnableCommandSorting = false
	addGroup(root, "Work:", newRun(), newChat(), newDashboard(), newLogs(), newCancel(), newApprove(), newDeny())
	addGroup(root, "Take the work home:", newDiff(), newCopy(), newPush())
	addGroup(root, "Serve:", newUp(), newDown(), newController(), newNode())
	root.AddCommand(newDoctor(), newImport(), newVersion())
	addCompletion(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

func logLibrariesTo(logger logr.Logger) {
	ctrl.SetLogger(logger)
	klog.SetLogger(logger)
}

// note prints a message for the user on stderr, apart from the command's output.
func note(command *cobra.Command, format string, args ...any) {
	command.PrintErrln(transcript.Safe(fmt.Sprintf(format, args...)))
}
