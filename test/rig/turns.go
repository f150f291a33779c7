package rig

import (
	"context"
	"errors"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
)

// NewSession returns a Session with an empty spec, in the default namespace.
func NewSession(name string) *v1alpha1.Session {
	return &v1alpha1.Session{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name}}
}

// NewTurn returns a Turn of the Session, whose name the server will choose.
func NewTurn(session *v1alpha1.Session, prompt string) *v1alpha1.Turn {
	return &v1alpha1.Turn{
		ObjectMeta: metav1.ObjectMeta{Namespace: session.Namespace, GenerateName: session.Name + "-"},
		Spec:       v1alpha1.TurnSpec{SessionName: v1alpha1.ObjectName(session.Name), Prompt: prompt},
	}
}

// Await follows an object that was just created or read, until done says so. The list gives its kind.
func Await[T any, P interface {
	*T
	client.Object
}](ctx context.Context, c client.WithWatch, list client.ObjectList, object P, done func() bool) error {
	if done() {
		return nil
	}
	watcher, err := c.Watch(ctx, list, client.InNamespace(object.GetNamespace()), client.MatchingFields{"metadata.name": object.GetName()},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: object.GetResourceVersion()}})
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for change := range watcher.ResultChan() {
		if changed, ok := change.Object.(P); ok {
			*object = *changed
			if done() {
				return nil
			}
		}
	}
	return errors.Join(errors.New("the watch on "+object.GetName()+" ended"), ctx.Err())
}

// RunTurn creates the Turn, and returns when it has finished.
func (s *Server) RunTurn(ctx context.Context, turn *v1alpha1.Turn) error {
	if err := s.Create(ctx, turn); err != nil {
		return err
	}
	return Await(ctx, s, &v1alpha1.TurnList{}, turn, turn.Finished)
}

// OpenSession creates the Session, and returns when it has a work directory.
func (s *Server) OpenSession(ctx context.Context, session *v1alpha1.Session) error {
	if err := s.Create(ctx, session); err != nil {
		return err
	}
	return Await(ctx, s, &v1alpha1.SessionList{}, session, func() bool { return session.Status.WorkDir != "" })
}

// Events returns the stored events that the query selects.
func (s *Server) Events(ctx context.Context, query piloopclient.Query) ([]events.Event, error) {
	var all []events.Event
	for record, err := range s.Logs.Read(ctx, query) {
		if err != nil {
			return nil, err
		}
		event, err := record.Event()
		if err != nil {
			return nil, err
		}
		all = append(all, event)
	}
	return all, nil
}

// Current returns a function that reads the object again, into itself.
func Current(c client.Reader, object client.Object) func() (client.Object, error) {
	return func() (client.Object, error) {
		target := reflect.ValueOf(object).Elem()
		fresh := reflect.New(target.Type())
		err := c.Get(context.Background(), client.ObjectKeyFromObject(object), fresh.Interface().(client.Object))
		if err == nil {
			target.Set(fresh.Elem())
		}
		return object, err
	}
}
