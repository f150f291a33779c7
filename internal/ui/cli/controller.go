package cli

import (
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/piloop/piloop/internal/server"
)

func newController() *cobra.Command {
	var opts server.ControllerOptions
	command := &cobra.Command{
		Use:   "controller",
		Short: "Run a replica of a cluster's controller",
		Long: `Run a replica of a cluster's controller. The one that is elected binds Sessions to nodes and orders
Turns. Each serves logs, diffs and files to the API server, from the right node.`,
		Example:     "  kubectl apply -k config/default   # runs it as a Deployment",
		Args:        cobra.NoArgs,
		Annotations: serves,
		RunE: func(command *cobra.Command, _ []string) error {
			openLog(command, &opts.Output)
			return server.RunController(command.Context(), opts)
		},
	}
	addClusterFlags(command.Flags(), &opts.ClusterOptions, "the API server reaches this replica (default every one)")
	addMetricsFlag(command.Flags(), &opts.Output, defaultMetricsAddress)
	return command
}

func addClusterFlags(flags *pflag.FlagSet, opts *server.ClusterOptions, purpose string) {
	flags.StringVar(&opts.Kubeconfig, "kubeconfig", os.Getenv(clientcmd.RecommendedConfigPathEnvVar), "the cluster, outside a pod")
	flags.Lookup("kubeconfig").DefValue = "$" + clientcmd.RecommendedConfigPathEnvVar
	flags.StringVar(&opts.Host, "host", "", "the address at which "+purpose)
	flags.Uint16Var(&opts.Port, "port", defaultPort, "the port at that address")
}
