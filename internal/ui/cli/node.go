package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/piloop/piloop/internal/server"
	"github.com/piloop/piloop/internal/server/heartbeat"
	"github.com/piloop/piloop/internal/storage/datadir"
)

// defaultDrainTimeout is a Turn's default timeout.
const defaultDrainTimeout = 30 * time.Minute

func newNode() *cobra.Command {
	var dataDir string
	var opts server.MemberOptions
	minFree := resource.QuantityValue{Quantity: resource.MustParse("1Gi")}
	command := &cobra.Command{
		Use:   "node",
		Short: "Run the node agent of one node in a cluster",
		Long: `Run the node agent of one node in a cluster. It runs the Turns of the Sessions that the controller
binds to it, and keeps their files and events in its data directory.

On SIGTERM it starts nothing new, and exits when its Turns have finished.`,
		Example: `  kubectl apply -k config/default   # runs it as a DaemonSet
  piloop node --kubeconfig node.kubeconfig --node-name build-1 --host 10.0.0.7 --data-dir /var/lib/piloop`,
		Args:        cobra.NoArgs,
		Annotations: serves,
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := datadir.Resolve(dataDir)
			if err != nil {
				return err
			}
			opts.Dir = dir
			opts.MinFreeBytes = minFree.Value()
			if err := validateMember(opts); err != nil {
				return err
			}
			openLog(command, &opts.Output)
			return server.RunNode(command.Context(), opts)
		},
	}
	flags := command.Flags()
	addClusterFlags(flags, &opts.ClusterOptions, "the controller reaches this node, such as the pod's IP")
	addNodeFlags(flags, &opts.NodeOptions)
	addMetricsFlag(flags, &opts.Output, defaultMetricsAddress)
	flags.StringVar(&opts.Name, "node-name", "", "the name of the Kubernetes Node, and so of the NodeAgent")
	flags.StringVar(&dataDir, "data-dir", "", "where the node keeps its Sessions' files and events")
	flags.DurationVar(&opts.DrainTimeout, "drain-timeout", defaultDrainTimeout, "how long running Turns get to finish after SIGTERM")
	flags.DurationVar(&opts.LeaseDuration, "lease-duration", heartbeat.DefaultDuration,
		"how long the node may be silent before its Sessions say so")
	flags.Var(&minFree, "min-free-disk", "the free disk space below which the node gets no new Session")
	for _, name := range []string{"node-name", "host", "data-dir"} {
		_ = command.MarkFlagRequired(name) // The flags exist.
	}
	return command
}

func validateMember(opts server.MemberOptions) error {
	faults := append(validation.IsDNS1123Subdomain(opts.Name), validation.IsDNS1123Subdomain(heartbeat.Key(opts.Name).Name)...)
	host, err := netip.ParseAddr(opts.Host)
	switch {
	case len(faults) > 0:
		return fmt.Errorf("--node-name %q will not do: %s", opts.Name, faults[0])
	case err != nil || host.IsUnspecified():
		return fmt.Errorf("--host must be the one IP address at which the controller reaches this node, not %q", opts.Host)
	case opts.LeaseDuration < time.Second || opts.LeaseDuration > time.Hour:
		return errors.New("--lease-duration must be between 1s and 1h")
	case opts.DrainTimeout < 0 || opts.MinFreeBytes < 0:
		return errors.New("--drain-timeout and --min-free-disk must not be negative")
	}
	return validateNode(opts.NodeOptions)
}
