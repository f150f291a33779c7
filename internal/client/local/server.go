package local

import (
	"cmp"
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
	// startStopTimeout is how long a server gets to start or to stop.
	startStopTimeout = 2 * time.Minute
)

// Purpose is why a client starts a server. The server gets it as PurposeFlag.
type Purpose string

// A server that was started ToLook may lack what waiting Turns need, and does not fail them for that.
const (
	ToWork Purpose = "work"
	ToLook Purpose = "look"

	PurposeFlag = "started-to"
)

// Running reports whether the directory has a server that takes work.
func Running(ctx context.Context, dir datadir.Dir) bool {
	inUse, err := dir.InUse()
	if err != nil || !inUse {
		return false
	}
	info, err := call(ctx, dir, http.MethodGet, "")
	return err == nil && !info.Stopping
}

// Ensure returns once the directory's server takes work. It starts one in the background if there is none.
// The caller must hold the directory's client lock.
func Ensure(ctx context.Context, dir datadir.Dir, purpose Purpose) (info Info, started bool, err error) {
	var exited <-chan struct{}
	var callErr error
	err = wait.PollUntilContextTimeout(ctx, pollInterval, startStopTimeout, true, func(ctx context.Context) (bool, error) {
		inUse, err := dir.InUse()
		if err != nil {
			return false, err
		}
		if inUse {
			info, callErr = call(ctx, dir, http.MethodGet, "")
			return callErr == nil && !info.Stopping, nil
		}
		if !started {
			exited, err = spawn(dir, purpose)
			started = true
			return false, err
		}
		select {
		case <-exited:
			output, _ := os.ReadFile(dir.ServerLog()) // It only adds to the message.
			cause := cmp.Or(strings.TrimSpace(string(output)), "Its log is empty, as on a full disk. piloop up shows the cause.")
			return false, fmt.Errorf("the server did not start:\n%s", cause)
		default:
			return false, nil
		}
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.Join(fmt.Errorf("the server of %s does not answer; see %s", dir, dir.ServerLog()), callErr)
	}
	return info, started, err
}

// spawn starts a server that outlives this process. The channel is closed if the server exits.
func spawn(dir datadir.Dir, purpose Purpose) (<-chan struct{}, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	output, err := os.OpenFile(dir.ServerLog(), os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()

	server := exec.Command(self, "up", "--data-dir", string(dir), "--idle-timeout", IdleTimeout.String(), "--"+PurposeFlag, string(purpose))
	server.Dir = string(dir)
	server.Stdout = output
	server.Stderr = output
	server.SysProcAttr = detached()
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
func Stop(ctx context.Context, dir datadir.Dir) (bool, error) {
	var found bool
	var info Info
	var callErr error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, startStopTimeout, true, func(ctx context.Context) (bool, error) {
		inUse, err := dir.InUse()
		if err != nil {
			return false, err
		}
		if inUse && !info.Stopping {
			found = true
			info, callErr = call(ctx, dir, http.MethodDelete, "")
		}
		return !inUse, nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.Join(fmt.Errorf("the server of %s has not stopped; end its `piloop up` process", dir), callErr)
	}
	return found, err
}

// StopIfIdle asks the server to stop unless it is running Turns. It reports whether the server is stopping, and does not wait.
func StopIfIdle(ctx context.Context, dir datadir.Dir) (bool, error) {
	info, err := call(ctx, dir, http.MethodDelete, IfIdleParam)
	if err != nil {
		return false, err
	}
	return info.Stopping, nil
}

func call(ctx context.Context, dir datadir.Dir, method, query string) (Info, error) {
	var info Info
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
	request.Header.Set(LockHeader, dir.LockID())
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
