// Package gitserver serves the bare repositories in a directory on loopback, over HTTPS and SSH, with
// the real git behind both.
package gitserver

import (
	"bytes"
	"crypto/ed25519"
	"encoding/binary"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// Password is what the server wants over HTTPS, from any user.
const Password = "dummy-git-password"

// Server is running until it is closed.
type Server struct {
	// HTTPS and SSH begin the URL of each repository.
	HTTPS, SSH string
	// Certificate, PrivateKey and KnownHosts are what a client needs.
	Certificate, PrivateKey, KnownHosts string

	dir      string
	web      *httptest.Server
	listener net.Listener
}

// Start serves the directory. It calls onRequest during each request over HTTPS.
func Start(dir string, onRequest func()) (*Server, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=user"},
	}
	s := &Server{dir: dir, web: httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != Password {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		onRequest()
		backend.ServeHTTP(w, r)
	}))}
	s.HTTPS = s.web.URL
	s.Certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.web.Certificate().Raw}))
	return s, s.startSSH()
}

// Close stops the server.
func (s *Server) Close() error {
	s.web.Close()
	return s.listener.Close()
}

// startSSH uses one key for both the host and its user.
func (s *Server) startSSH() error {
	_, private, _ := ed25519.GenerateKey(nil)
	signer, err := ssh.NewSignerFromKey(private)
	if err != nil {
		return err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.listener = listener
	s.SSH = "ssh://git@" + listener.Addr().String()
	s.PrivateKey = string(pem.EncodeToMemory(block))
	s.KnownHosts = knownhosts.Line([]string{listener.Addr().String()}, signer.PublicKey())

	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), signer.PublicKey().Marshal()) {
			return nil, os.ErrPermission
		}
		return nil, nil
	}}
	config.AddHostKey(signer)
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			go s.serveSSH(connection, config)
		}
	}()
	return nil
}

func (s *Server) serveSSH(connection net.Conn, config *ssh.ServerConfig) {
	defer connection.Close()
	_, channels, global, err := ssh.NewServerConn(connection, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(global)
	for offered := range channels {
		channel, requests, err := offered.Accept()
		if err != nil {
			return
		}
		for request := range requests {
			_ = request.Reply(request.Type == "exec", nil)
			if request.Type == "exec" {
				s.execute(channel, string(request.Payload[4:]))
			}
		}
	}
}

// execute runs a command such as git-upload-pack '/app.git'.
func (s *Server) execute(channel ssh.Channel, line string) {
	defer channel.Close()
	service, path, _ := strings.Cut(strings.TrimPrefix(line, "git-"), " ")
	command := exec.Command("git", service, s.dir+strings.Trim(path, "'"))
	command.Stdout = channel
	command.Stderr = channel.Stderr()
	stdin, _ := command.StdinPipe()
	go func() {
		_, _ = io.Copy(stdin, channel)
		_ = stdin.Close()
	}()
	_ = command.Run()
	_, _ = channel.SendRequest("exit-status", false, binary.BigEndian.AppendUint32(nil, uint32(command.ProcessState.ExitCode())))
}
