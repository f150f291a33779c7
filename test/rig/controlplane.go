package rig

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/piloop/piloop/internal/apiserver/identity"
)

const probeInterval = 50 * time.Millisecond

// newAddress returns one of Linux's many loopback addresses. With one each, as pods have, processes
// keep their usual ports, and no spec can take another's.
func newAddress() string {
	var random [3]byte
	_, _ = rand.Read(random[:]) // It cannot fail.
	return net.IPv4(127, 1+random[0]%254, random[1], 1+random[2]%254).String()
}

// ControlPlane is a real kube-apiserver on etcd, with RBAC and aggregation on. It has no controllers.
type ControlPlane struct {
	APIServer *Daemon
	Core      kubernetes.Interface

	etcd         *Daemon
	dir, address string
}

func (p *ControlPlane) startControlPlane() error {
	if err := p.writeCredentials(); err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", p.file("admin"))
	if err != nil {
		return err
	}
	config.QPS = -1
	p.Core = kubernetes.NewForConfigOrDie(config)

	clientURL := "http://" + p.address + ":23790"
	etcd := p.command("etcd", "--data-dir", p.file("etcd"), "--listen-peer-urls", "http://"+p.address+":23800",
		"--listen-client-urls", clientURL, "--advertise-client-urls", clientURL)
	p.etcd, err = startDaemon(etcd, p.dir, func(*Daemon) bool { return respondsOK(clientURL + "/health") })
	if err != nil {
		return err
	}
	return p.StartAPIServer()
}

func (p *ControlPlane) writeCredentials() error {
	for _, name := range []string{"serving", "front-proxy", "accounts"} {
		if err := p.writeIdentity(name); err != nil {
			return err
		}
	}
	token := rand.Text()
	if err := os.WriteFile(p.file("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600); err != nil {
		return err
	}
	return p.WriteKubeconfig(p.file("admin"), token)
}

func (p *ControlPlane) file(name string) string { return filepath.Join(p.dir, name) }

func (p *ControlPlane) command(program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), filepath.Join(KubernetesDir(), program), args...)
	command.Env = Environ(p.dir, RelaxedGC)
	return command
}

func (p *ControlPlane) writeIdentity(name string) error {
	made, err := identity.New(name, p.address)
	if err != nil {
		return err
	}
	certificate, key, err := made.PEM()
	if err != nil {
		return err
	}
	if err := os.WriteFile(p.file(name+".crt"), certificate, 0o600); err != nil {
		return err
	}
	return os.WriteFile(p.file(name+".key"), key, 0o600)
}

// WriteKubeconfig writes a kubeconfig that uses the token.
func (p *ControlPlane) WriteKubeconfig(path, token string) error {
	server := &clientcmdapi.Cluster{Server: "https://" + p.address + ":16443", CertificateAuthority: p.file("serving.crt")}
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"rig": server},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"rig": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"rig": {Cluster: "rig", AuthInfo: "rig"}},
		CurrentContext: "rig",
	}, path)
}

// StartAPIServer starts it, again if it was killed, and returns when it is ready.
func (p *ControlPlane) StartAPIServer(flags ...string) (err error) {
	p.APIServer, err = startDaemon(p.command("kube-apiserver", append([]string{
		"--etcd-servers=http://" + p.address + ":23790", "--bind-address=" + p.address, "--advertise-address=" + p.address,
		"--secure-port=16443", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file=" + p.file("serving.crt"), "--tls-private-key-file=" + p.file("serving.key"),
		"--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--authorization-mode=RBAC", "--token-auth-file=" + p.file("tokens.csv"), "--service-account-issuer=rig",
		"--service-account-key-file=" + p.file("accounts.key"), "--service-account-signing-key-file=" + p.file("accounts.key"),
		"--proxy-client-cert-file=" + p.file("front-proxy.crt"), "--proxy-client-key-file=" + p.file("front-proxy.key"),
		"--requestheader-client-ca-file=" + p.file("front-proxy.crt"), "--requestheader-allowed-names=front-proxy",
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group",
		"--requestheader-extra-headers-prefix=X-Remote-Extra-",
	}, flags...)...), p.dir, func(*Daemon) bool {
		time.Sleep(probeInterval)
		return p.serves("/readyz") && p.serves("/api/v1/namespaces/default")
	})
	return err
}

func (p *ControlPlane) serves(path string) bool {
	return p.Core.Discovery().RESTClient().Get().AbsPath(path).MaxRetries(0).Do(context.Background()).Error() == nil
}
