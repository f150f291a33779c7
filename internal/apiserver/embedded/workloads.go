package embedded

import (
	"context"
	"database/sql"
	"fmt"
	"path"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/piloop/piloop/api/v1alpha1"
)

// uncachedWorkloads keeps Sessions and Turns out of the watch cache, where every recent version of every object would take 25 KB.
type uncachedWorkloads struct {
	generic.RESTOptionsGetter
	db *sql.DB
}

func (u uncachedWorkloads) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := u.RESTOptionsGetter.GetRESTOptions(resource, example)
	if err != nil {
		return options, err
	}
	if kind, _ := v1alpha1.KindNamed(resource.Resource); kind.Workload {
		options.Decorator = u.newStorage
	}
	return options, nil
}

func (u uncachedWorkloads) newStorage(
	config *storagebackend.ConfigForResource, prefix string, _ func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, _ storage.AttrFunc, _ storage.IndexerFuncs, _ *cache.Indexers,
) (storage.Interface, factory.DestroyFunc, error) {
	raw, destroy, err := generic.NewRawStorage(config, newObject, newList, prefix)
	if err != nil {
		return nil, nil, err
	}
	return filteringStorage{Interface: raw, db: u.db, config: config, newObject: newObject}, destroy, nil
}

// filteringStorage has SQLite apply a list's field selector. Without a watch cache the library would decode every object,
// which takes seconds once there are thousands of Turns.
type filteringStorage struct {
	storage.Interface
	db        *sql.DB
	config    *storagebackend.ConfigForResource
	newObject func() runtime.Object
}

// selectCandidates returns the current rows of kine's table whose field has the value, or may get it by default.
// An extra first row, with no name, has the store's revision. One statement reads both as of the same moment.
const selectCandidates = `
	SELECT max(id), NULL, '' AS name FROM kine
	UNION ALL
	SELECT id, value, name FROM kine
	WHERE id IN (SELECT max(id) FROM kine WHERE name > ?1 || '/' AND name < ?1 || '0' GROUP BY name)
		AND NOT deleted AND coalesce(CAST(value AS TEXT) ->> ?2, ?3) = ?3
	ORDER BY name`

// GetList returns all matches in one page, which the API allows whatever the limit.
func (s filteringStorage) GetList(ctx context.Context, key string, opts storage.ListOptions, list runtime.Object) error {
	term, found := filterTerm(opts)
	if !found {
		return s.Interface.GetList(ctx, key, opts, list)
	}
	prefix := path.Join(s.config.Prefix, key)
	rows, err := s.db.QueryContext(context.WithoutCancel(ctx), selectCandidates, prefix, "$."+term.Field, term.Value)
	if err != nil {
		return err
	}
	defer rows.Close()

	var items []runtime.Object
	var storeRevision uint64
	for rows.Next() {
		var revision uint64
		var value []byte
		var name string
		if err := rows.Scan(&revision, &value, &name); err != nil {
			return err
		}
		if name == "" {
			storeRevision = revision
			continue
		}
		item, _, err := s.config.Codec.Decode(value, nil, s.newObject())
		if err != nil {
			return fmt.Errorf("decode %s: %w", name, err)
		}
		matches, err := opts.Predicate.Matches(item)
		if err != nil {
			return err
		}
		if matches {
			_ = s.Versioner().UpdateObject(item, revision) // It fails only for an object without metadata.
			items = append(items, item)
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if err := meta.SetList(list, items); err != nil {
		return err
	}
	return s.Versioner().UpdateList(list, storeRevision, "", nil)
}

// filterTerm returns a term of the field selector that SQLite can apply. Only a list of the current state can be filtered there.
func filterTerm(opts storage.ListOptions) (fields.Requirement, bool) {
	current := opts.Predicate.Continue == "" && (opts.ResourceVersion == "" || opts.ResourceVersion == "0")
	if !opts.Recursive || !current || opts.Predicate.Field == nil {
		return fields.Requirement{}, false
	}
	for _, term := range opts.Predicate.Field.Requirements() {
		if term.Operator != selection.NotEquals && term.Field != "metadata.namespace" {
			return term, true
		}
	}
	return fields.Requirement{}, false
}
