package workspace

import (
	"errors"
	"fmt"
)

// ErrBadRequest matches the errors that the client has to correct.
var ErrBadRequest = errors.New("bad request")

var (
	errNotReady = badRequestf("the Session's workspace is not ready yet")
	errDeleted  = badRequestf("the Session was deleted")
)

type badRequest struct{ error }

func (badRequest) Is(target error) bool { return target == ErrBadRequest }

func badRequestf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

func errHostPath(path string) error {
	return fmt.Errorf("%s does not exist on the node under any of spec.sandbox.hostPathRoots in Settings", path)
}
