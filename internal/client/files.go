package client

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/workspace"
)

// Request begins a request for any of a Session's subresources.
func (c *Client) Request(method string, session client.ObjectKey, subresource string) *rest.Request {
	if subresource != "log" {
		subresource = v1alpha1.ProxySubresource + "/" + subresource
	}
	return c.subresources.Verb(method).AbsPath(v1alpha1.SubresourcePath(session.Namespace, session.Name, subresource))
}

// Files streams an archive of a file or a directory in the Session's work directory.
func (c *Client) Files(ctx context.Context, session client.ObjectKey, path string) (io.ReadCloser, error) {
	return c.Request(http.MethodGet, session, "files").Param("path", path).Stream(ctx)
}

// Push has the node push the Session's work to a branch.
func (c *Client) Push(ctx context.Context, session client.ObjectKey, push workspace.Push) (workspace.Pushed, error) {
	var pushed workspace.Pushed
	body, err := json.Marshal(push)
	if err != nil {
		return pushed, err
	}
	answer, err := c.Request(http.MethodPost, session, "push").Body(body).Stream(ctx)
	if err != nil {
		return pushed, err
	}
	defer answer.Close()
	err = json.NewDecoder(answer).Decode(&pushed)
	return pushed, err
}

// Upload sends what pack writes as the content of a new Session's repository.
// If that fails it deletes the Session, which could never become ready.
func (c *Client) Upload(ctx context.Context, session *v1alpha1.Session, repository string, pack func(io.Writer) error) error {
	reader, writer := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := pack(writer)
		_ = writer.CloseWithError(err) // Closing a pipe cannot fail.
		packed <- err
	}()
	request := c.Request(http.MethodPut, client.ObjectKeyFromObject(session), "upload").Param("repository", repository)
	err := request.Body(reader).Do(ctx).Error()
	_ = reader.Close() // This ends pack if the server has stopped reading.
	packErr := <-packed
	if packErr != nil && (err == nil || errors.Is(err, packErr)) { // The request only repeats it, after a long URL.
		err = packErr
	}
	if err == nil {
		return nil
	}
	deleteErr := c.Delete(context.WithoutCancel(ctx), session)
	return errors.Join(err, deleteErr)
}
