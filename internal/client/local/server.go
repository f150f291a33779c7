package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/piloop/piloop/internal/storage/datadir"
)

const (
	// IdleTimeout is how long a server that a client started stays without work or clients.
	IdleTimeout = 30 * time.Minute

	pollInterval   = 10 * time.Millisecond
	requestTimeout = 5 * time.Second
	patience       = 2 * time.Minute
)

// Purpose is why a client starts a server. It tells the server with PurposeFlag.
type Purpose string

// A server that was started ToLook may lack what waiting Turns need, and does not fail them for that.
const (
	ToWork Purpose = "work"
	ToLook Purpose = "look"

	PurposeFlag = "started-to"
)

// Ensure returns once the directory's server takes work, having started one in the background if
// there was none. The caller must have awaited its turn as a client.
func Ensure(ctx context.Context, dir datadir.Dir, purpose Purpose) (info Info, started bool, err error) {
	var exited <-chan struct{}
	var unanswered error
	err = wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		inUse, err := dir.InUse()
		if err != nil {
			return false, err
		}
		if inUse {
			info, unanswered = call(ctx, dir, http.MethodGet, "")
			return unanswered == nil && !info.Stopping, nil
		}
		if !started {
			exited, err = spawn(dir, purpose)
			started = true
			return false, err
		}
		select {
		case <-exited:
			output, _ := os.ReadFile(dir.ServerLog()) // It only adds to the message.
			return false, fmt.Errorf("the server did not start:\n%s", strings.TrimSpace(string(output)))
		default:
			return false, nil
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.Join(fmt.Errorf("the server of %s does not answer; see %s", dir, dir.ServerLog()), unanswered)
	}
	return info, started, err
}

func spawn(dir datadir.Dir, purpose Purpose) (exited <-chan struct{}, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	output, err := os.OpenFile(dir.ServerLog(), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()

	server := exec.Command(self, "up", "--data-dir", string(dir), "--idle-timeout", IdleTimeout.String(), "--"+PurposeFlag, string(purpose)) // It outlives this command.
	server.Dir, server.Stdout, server.Stderr, server.SysProcAttr = string(dir), output, output, detached()
	if err := server.Start(); err != nil {
		return nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Wait() // Its log says why.
	}()
	return done, nil
}

// Stop stops the directory's server in order and waits for it. It reports whether there was one.
func Stop(ctx context.Context, dir datadir.Dir) (found bool, err error) {
	var unanswered error
	var info Info
	err = wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		inUse, err := dir.InUse()
		if inUse && !info.Stopping {
			found = true
			info, unanswered = call(ctx, dir, http.MethodDelete, "")
		}
		return !inUse, err
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.Join(fmt.Errorf("the server of %s has not stopped; end its `piloop up` process", dir), unanswered)
	}
	return found, err
}

// Retire asks the server to stop unless it is running Turns, and reports whether it does.
func Retire(ctx context.Context, dir datadir.Dir) (bool, error) {
	info, err := call(ctx, dir, http.MethodDelete, IfIdleParam)
	return info.Stopping, err
}

func call(ctx context.Context, dir datadir.Dir, method, query string) (info Info, err error) {
	config, err := clientcmd.BuildConfigFromFlags("", dir.Kubeconfig())
	if err != nil {
		return info, err
	}
	config.Timeout = requestTimeout
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return info, err
	}
	request, err := http.NewRequestWithContext(ctx, method, config.Host+ControlPath+"?"+query, nil)
	if err != nil {
		return info, err
	}
	response, err := client.Do(request)
	if err != nil {
		return info, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return info, errors.New(response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&info)
	return info, err
}
