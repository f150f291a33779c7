package rig

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

const controllerName = "piloop-controller"

// Cluster is piloop as config/default installs it, on a ControlPlane. It stands in for the kubelet: each
// pod is a process, with the arguments of its template and a token that is bound to it.
type Cluster struct {
	*ControlPlane
	// Admin has no process of its own.
	Admin      *Server
	Controller *Pod
	Nodes      []*Pod

	variables []string
	pods      []*Pod
}

// StartCluster returns when the controller serves and the nodes are ready. The pods get the variables.
// The caller must Close it.
func StartCluster(binary, dir string, nodes int, variables ...string) (*Cluster, error) {
	c := &Cluster{ControlPlane: &ControlPlane{dir: dir, address: newAddress()}, variables: variables}
	if err := c.start(binary, nodes); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(binary string, nodes int) error {
	if err := c.startControlPlane(); err != nil {
		return err
	}
	c.Admin = &Server{Host: NewHost(binary, c.dir).Using(c.file("admin"))}
	if err := c.Admin.connect(); err != nil {
		return err
	}
	for _, args := range [][]string{
		{"apply", "-k", filepath.Join(Root(), "config", "default")},
		{"wait", "--for=condition=Established", "--timeout=2m", "crd", "--all"},
	} {
		if output, err := c.Admin.Kubectl(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}

	var starts errgroup.Group
	c.Controller = c.NewController()
	starts.Go(func() error {
		if err := c.Controller.Start(); err != nil {
			return err
		}
		return c.Route(c.Controller)
	})
	for i := range nodes {
		node := c.NewNode(fmt.Sprintf("node-%c", 'a'+i))
		c.Nodes = append(c.Nodes, node)
		starts.Go(func() error { return node.Start() })
	}
	return starts.Wait()
}

// Route does the Service's work, and returns when the API server reaches this replica.
func (c *Cluster) Route(controller *Pod) error {
	ctx := context.Background()
	services := c.Core.CoreV1().Services(v1alpha1.SystemNamespace)
	patch := fmt.Appendf(nil, `{"spec":{"type":"ExternalName","externalName":%q,"selector":null}}`, controller.Address)
	if _, err := services.Patch(ctx, controllerName, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, probeInterval, startTimeout, true, func(context.Context) (bool, error) {
		return c.serves("/apis/" + v1alpha1.SubresourcesGroupVersion.String()), nil
	})
}

// Account creates a ServiceAccount if need be, and returns a Host that acts as it.
func (c *Cluster) Account(namespace, name string) (*Host, error) {
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := c.Core.CoreV1().ServiceAccounts(namespace).Create(context.Background(), account, metav1.CreateOptions{})
	if client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	return c.hostFor(namespace, name, nil)
}

func (c *Cluster) hostFor(
	namespace, account string, bound *authenticationv1.BoundObjectReference, variables ...string,
) (*Host, error) {
	request := &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound, ExpirationSeconds: new(int64(24 * 3600))},
	}
	granted, err := c.Core.CoreV1().ServiceAccounts(namespace).CreateToken(context.Background(), account, request, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	home, err := os.MkdirTemp(c.dir, account+"-")
	if err != nil {
		return nil, err
	}
	host := NewHost(c.Admin.Binary, home, variables...).Using(filepath.Join(home, "kubeconfig"))
	return host, c.WriteKubeconfig(host.Kubeconfig(), granted.Status.Token)
}

// Close kills every process.
func (c *Cluster) Close() {
	daemons := []*Daemon{c.APIServer, c.etcd}
	for _, pod := range c.pods {
		daemons = append(daemons, pod.Daemon)
	}
	for _, daemon := range daemons {
		if daemon != nil {
			_ = daemon.Signal(syscall.SIGKILL)
		}
	}
}

// direct bypasses any proxy of the developer's.
var direct = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func respondsOK(url string) bool {
	response, err := direct.Get(url)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
