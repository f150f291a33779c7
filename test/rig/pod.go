package rig

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

// Pod is a place in a Cluster for a controller or a node agent. Its Daemon is that of the last Start.
type Pod struct {
	*Daemon
	// Host has the pod's own token.
	Host    *Host
	Address string
	// Node and DataDir are empty for a controller.
	Node, DataDir string

	cluster *Cluster
	flags   []string
	metrics string
}

// NewController returns a replica that is yet to be started.
func (c *Cluster) NewController() *Pod {
	pod := &Pod{cluster: c, Address: newAddress()}
	pod.flags = []string{"--host=" + pod.Address}
	c.pods = append(c.pods, pod)
	return pod
}

// NewNode returns a node agent that is yet to be started, with an empty disk.
func (c *Cluster) NewNode(name string) *Pod {
	pod := &Pod{cluster: c, Address: newAddress(), Node: name, DataDir: filepath.Join(c.dir, fmt.Sprint("disk-", len(c.pods)))}
	pod.flags = []string{"--data-dir=" + pod.DataDir, "--min-free-disk=1Mi"}
	c.pods = append(c.pods, pod)
	return pod
}

// Start creates the pod from its shipped template, runs its container with these further flags, and
// returns when its readiness probe passes.
func (p *Pod) Start(flags ...string) error {
	ctx := context.Background()
	c := p.cluster
	template, err := p.template(ctx)
	if err != nil {
		return err
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: template.Spec.ServiceAccountName + "-"}, Spec: template.Spec}
	pod.Spec.NodeName = p.Node
	if pod, err = c.Core.CoreV1().Pods(v1alpha1.SystemNamespace).Create(ctx, pod, metav1.CreateOptions{}); err != nil {
		return err
	}
	bound := &authenticationv1.BoundObjectReference{Kind: "Pod", Name: pod.Name}
	if p.Host, err = c.hostFor(pod.Namespace, pod.Spec.ServiceAccountName, bound, c.variables...); err != nil {
		return err
	}

	container := pod.Spec.Containers[0]
	fields := map[string]string{"spec.nodeName": p.Node, "status.podIP": p.Address}
	args := container.Args[1:]
	for _, variable := range container.Env {
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "$("+variable.Name+")", fields[variable.ValueFrom.FieldRef.FieldPath])
		}
	}
	probe := container.ReadinessProbe.HTTPGet
	isProbed := func(port corev1.ContainerPort) bool { return port.Name == probe.Port.StrVal }
	port := container.Ports[slices.IndexFunc(container.Ports, isProbed)]
	p.metrics = fmt.Sprint(p.Address, ":", port.ContainerPort)
	command := p.Host.Command(slices.Concat(args, p.flags, []string{"--metrics-address=" + p.metrics}, flags)...)
	daemon, err := startDaemon(command, c.dir, func(*Daemon) bool {
		return p.Answers(container.LivenessProbe.HTTPGet.Path) && p.Answers(probe.Path)
	})
	if err != nil {
		return err
	}
	p.Daemon = daemon
	return nil
}

func (p *Pod) template(ctx context.Context) (corev1.PodTemplateSpec, error) {
	core := p.cluster.Core
	if p.Node == "" {
		deployment, err := core.AppsV1().Deployments(v1alpha1.SystemNamespace).Get(ctx, controllerName, metav1.GetOptions{})
		return deployment.Spec.Template, err
	}
	_, err := core.CoreV1().Nodes().Create(ctx, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: p.Node}}, metav1.CreateOptions{})
	if client.IgnoreAlreadyExists(err) != nil {
		return corev1.PodTemplateSpec{}, err
	}
	daemonSet, err := core.AppsV1().DaemonSets(v1alpha1.SystemNamespace).Get(ctx, "piloop-node", metav1.GetOptions{})
	return daemonSet.Spec.Template, err
}

// Answers reports whether a probe of this path passes.
func (p *Pod) Answers(path string) bool { return respondsOK("http://" + p.metrics + path) }

// Metrics scrapes the pod.
func (p *Pod) Metrics() (string, error) {
	response, err := direct.Get("http://" + p.metrics + "/metrics")
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return string(text), err
}
