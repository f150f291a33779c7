package rig

import (
	"cmp"
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/kube"
)

// Host is a machine as a user of piloop has it: a binary, an environment and a home.
type Host struct {
	Binary string
	Home   string
	Env    []string
	// Enter, if set, is a command that runs its arguments in the host's own namespaces. Root is where this process sees their files.
	Enter []string
	Root  string

	kubeconfig string
}

// NewHost returns a Host with the variables added to its environment.
func NewHost(binary, home string, variables ...string) *Host {
	return &Host{Binary: binary, Home: home, Env: Environ(home, variables...)}
}

// DataDir is the host's default data directory.
func (h *Host) DataDir() string { return filepath.Join(h.Home, ".local", "state", "piloop") }

// Using points the host at a cluster.
func (h *Host) Using(kubeconfig string) *Host {
	h.Env = append(h.Env, "KUBECONFIG="+kubeconfig)
	h.kubeconfig = kubeconfig
	return h
}

// Kubeconfig is that of the host's cluster, or else the one that its own server writes.
func (h *Host) Kubeconfig() string {
	return cmp.Or(h.kubeconfig, filepath.Join(h.Root, h.DataDir(), "kubeconfig"))
}

// Kubectl is kubectl with these arguments, not yet started.
func (h *Host) Kubectl(args ...string) *exec.Cmd {
	args = append([]string{"--kubeconfig", h.Kubeconfig()}, args...)
	command := exec.CommandContext(context.Background(), filepath.Join(KubernetesDir(), "kubectl"), args...)
	command.Env = h.Env
	return command
}

// Command is piloop with these arguments, not yet started.
func (h *Host) Command(args ...string) *exec.Cmd { return h.Program(h.Binary, args...) }

// Program is Command for any program.
func (h *Host) Program(name string, args ...string) *exec.Cmd {
	line := slices.Concat(h.Enter, []string{name}, args)
	command := exec.CommandContext(context.Background(), line[0], line[1:]...)
	command.Env = h.Env
	command.Dir = h.Home
	return command
}

// Server is a running `piloop up`, or a cluster, with clients for it.
type Server struct {
	client.WithWatch
	*Host
	*Daemon
	Config *rest.Config
	Logs   *piloopclient.Client
}

// Up starts `piloop up` and returns when it says that it is ready.
func (h *Host) Up(args ...string) (*Server, error) {
	daemon, err := startDaemon(h.Command(append([]string{"up"}, args...)...), h.Home, func(d *Daemon) bool {
		return strings.Contains(d.Output(), "piloop is ready")
	})
	if err != nil {
		return nil, err
	}
	s := &Server{Host: h, Daemon: daemon}
	return s, s.connect()
}

// Dashboard starts `piloop dashboard`, and returns its link.
func (h *Host) Dashboard(args ...string) (daemon *Daemon, link string, err error) {
	command := h.Command(append([]string{"dashboard", "--no-open"}, args...)...)
	daemon, err = startDaemon(command, h.Home, func(d *Daemon) bool {
		link = strings.TrimSpace(dashboardLink.FindString(d.Output()))
		return link != ""
	})
	return daemon, link, err
}

var dashboardLink = regexp.MustCompile(`(?m)^http://\S+\n`)

func (s *Server) connect() (err error) {
	if s.Config, err = clientcmd.BuildConfigFromFlags("", s.Kubeconfig()); err != nil {
		return err
	}
	if s.WithWatch, err = kube.NewClient(s.Config); err != nil {
		return err
	}
	s.Logs, err = piloopclient.New(s.Config)
	return err
}
