package embedded

import (
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/piloop/piloop/internal/storage/datadir"
)

const (
	contextName = "piloop"
	loopback    = "127.0.0.1"
	// dataDirExtension says in a kubeconfig which directory it was written for.
	dataDirExtension = "piloop.dev/data-dir"

	certificateLifetime = 10 * 365 * 24 * time.Hour
	// A certificate with less time left is replaced at start-up.
	certificateMargin = 365 * 24 * time.Hour
)

// access is how a client reaches the server and authenticates. It stays the same across a restart where
// it can, so that a running kubectl or dashboard carries on. A copy of the directory gets its own.
type access struct {
	// dataDir is the directory's path, free of links.
	dataDir  string
	listener net.Listener
	token    string
	// pem holds the certificate chain and then its key.
	pem []byte
}

func openAccess(dir datadir.Dir) (*access, error) {
	pem, err := loadCertificate(dir.Certificate())
	if err != nil {
		return nil, err
	}
	dataDir, err := filepath.EvalSymlinks(string(dir))
	if err != nil {
		return nil, err
	}
	port, token := lastPortAndToken(dir.Kubeconfig(), dataDir)
	listener, err := net.Listen("tcp", net.JoinHostPort(loopback, port))
	if err != nil {
		listener, err = net.Listen("tcp", net.JoinHostPort(loopback, "0")) // Something has taken the old port.
	}
	if err != nil {
		return nil, err
	}
	return &access{dataDir: dataDir, listener: listener, token: token, pem: pem}, nil
}

// lastPortAndToken returns the port and the token of the last start in this directory. If it finds none, it returns port 0 and a
// new token.
func lastPortAndToken(kubeconfig, dataDir string) (port, token string) {
	config, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil || config.Clusters[contextName] == nil || config.AuthInfos[contextName] == nil || dataDirOf(config) != dataDir {
		return "0", rand.Text()
	}
	token = config.AuthInfos[contextName].Token
	server, err := url.Parse(config.Clusters[contextName].Server)
	if err != nil || token == "" {
		return "0", rand.Text()
	}
	return server.Port(), token
}

// origin is the content of the dataDirExtension.
type origin struct {
	Path string `json:"path"`
}

func dataDirOf(config *clientcmdapi.Config) string {
	var found origin
	if extension, ok := config.Extensions[dataDirExtension].(*runtime.Unknown); ok {
		_ = json.Unmarshal(extension.Raw, &found) // A kubeconfig that says nothing is for no directory.
	}
	return found.Path
}

func loadCertificate(path string) ([]byte, error) {
	pem, _ := os.ReadFile(path) // A certificate that cannot be read is replaced.
	pair, err := tls.X509KeyPair(pem, pem)
	if err == nil && time.Until(pair.Leaf.NotAfter) > certificateMargin {
		return pem, nil
	}
	options := cert.SelfSignedCertKeyOptions{Host: loopback, MaxAge: certificateLifetime}
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(options)
	if err != nil {
		return nil, err
	}
	pem = slices.Concat(chain, key)
	return pem, atomicwriter.WriteFile(path, pem, 0o600)
}

func (a *access) url() string { return "https://" + a.listener.Addr().String() }

func (a *access) authority() ([]byte, error) {
	chain, err := cert.ParseCertsPEM(a.pem)
	if err != nil {
		return nil, err
	}
	return cert.EncodeCertificates(chain[len(chain)-1])
}

// inProcessConfig has a token of its own, which is never written down.
func (a *access) inProcessConfig() (*rest.Config, error) {
	authority, err := a.authority()
	if err != nil {
		return nil, err
	}
	return &rest.Config{
		Host:               a.url(),
		BearerToken:        rand.Text(),
		TLSClientConfig:    rest.TLSClientConfig{CAData: authority},
		QPS:                -1,
		DisableCompression: true,
	}, nil
}

func (a *access) writeKubeconfig(path string) error {
	authority, err := a.authority()
	if err != nil {
		return err
	}
	extension, _ := json.Marshal(origin{Path: a.dataDir}) // It is plain data.
	content, err := clientcmd.Write(clientcmdapi.Config{
		Extensions:     map[string]runtime.Object{dataDirExtension: &runtime.Unknown{Raw: extension}},
		Clusters:       map[string]*clientcmdapi.Cluster{contextName: {Server: a.url(), CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{contextName: {Token: a.token}},
		Contexts:       map[string]*clientcmdapi.Context{contextName: {Cluster: contextName, AuthInfo: contextName}},
		CurrentContext: contextName,
	})
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, content, 0o600) // Clients read it at any time.
}
