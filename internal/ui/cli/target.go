package cli

import (
	"errors"
	"os"
	"path/filepath"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/piloop/piloop/internal/storage/datadir"
)

// target holds the flags that point a client command at a server.
type target struct {
	kubeconfig, context, namespace, dataDir string
}

func (t *target) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&t.kubeconfig, "kubeconfig", "", "use the server in this kubeconfig instead of the local one")
	flags.StringVar(&t.context, "context", "", "use this context of the kubeconfig instead of the local server")
	flags.StringVarP(&t.namespace, "namespace", "n", "", "the namespace to work in")
	addDataDirFlag(flags, &t.dataDir)
	completeFlag(command, "namespace", t.completeNames(namespaces))
	completeFlag(command, "context", t.completeContexts)
}

// serverFlags repeats the flags that chose the server, for a command that the user is told to type.
// Paths are made absolute, so that the command works in any directory.
func (t *target) serverFlags() string {
	return shellFlag("--kubeconfig", absolute(t.kubeconfig)) + shellFlag("--context", t.context) +
		shellFlag("--data-dir", absolute(t.dataDir))
}

// flags is serverFlags with the namespace.
func (t *target) flags() string { return t.serverFlags() + shellFlag("-n", t.namespace) }

func shellFlag(flag, value string) string {
	if value == "" {
		return ""
	}
	return " " + flag + " " + shellescape.Quote(value)
}

func absolute(path string) string {
	if path == "" {
		return ""
	}
	whole, err := filepath.Abs(path)
	if err != nil {
		return path
	}
	return whole
}

// localDir returns the data directory of the local server. It is empty if the user has named a cluster.
func (t *target) localDir() (datadir.Dir, error) {
	if t.dataDir != "" && (t.kubeconfig != "" || t.context != "") {
		return "", errors.New("--data-dir names the local server, and --kubeconfig and --context another; pass one or the other")
	}
	if t.context != "" {
		return "", nil
	}
	kubeconfig := t.namedKubeconfig()
	if kubeconfig == "" {
		return datadir.Resolve(t.dataDir)
	}
	if dir, found := datadir.Of(kubeconfig); found {
		return dir, nil
	}
	// The kubeconfig of the default directory means the local server, even before that has ever run.
	dir, err := datadir.Resolve("")
	if err == nil && filepath.Clean(kubeconfig) == dir.Kubeconfig() {
		return dir, nil
	}
	return "", nil
}

// namedKubeconfig returns the kubeconfig that the user has chosen, if any. ~/.kube/config counts only for the kubectl plugin,
// because a prompt must not reach production by accident.
func (t *target) namedKubeconfig() string {
	if t.kubeconfig != "" || t.dataDir != "" {
		return t.kubeconfig
	}
	if path := os.Getenv(clientcmd.RecommendedConfigPathEnvVar); path != "" {
		return path
	}
	if invokedAs() != program {
		return clientcmd.RecommendedHomeFile
	}
	return ""
}

func (t *target) loadingRules() *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = t.kubeconfig
	rules.MigrationRules = nil
	return rules
}
