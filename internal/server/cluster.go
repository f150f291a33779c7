package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// ClusterOptions are what the controller and a node agent need to run against a cluster.
type ClusterOptions struct {
	// Kubeconfig is empty in a pod.
	Kubeconfig string
	// Host and Port are where the subresources are served.
	Host string
	Port uint16
}

// config never falls back on ~/.kube/config.
func (o ClusterOptions) config() (config *rest.Config, err error) {
	if o.Kubeconfig == "" {
		config, err = rest.InClusterConfig()
	} else {
		config, err = clientcmd.BuildConfigFromFlags("", o.Kubeconfig)
	}
	if errors.Is(err, rest.ErrNotInCluster) {
		return nil, errors.New("this is not a pod; pass --kubeconfig, or use `piloop up` to run with no cluster")
	}
	if err != nil {
		return nil, fmt.Errorf("load the kubeconfig: %w", err)
	}
	config.QPS = -1 // The API server has its own flow control.
	return config, nil
}

func (o ClusterOptions) listen(ctx context.Context) (net.Listener, error) {
	return listen(ctx, net.JoinHostPort(o.Host, strconv.Itoa(int(o.Port))), "--host or --port")
}
