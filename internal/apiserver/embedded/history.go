package embedded

import (
	"context"
	"database/sql"
	"fmt"
	"path"
	"slices"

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
)

// historyOnDisk keeps Sessions and Turns out of the watch cache, where each recent version of each would
// take 25 KB.
type historyOnDisk struct {
	generic.RESTOptionsGetter
	db *sql.DB
}

func (h historyOnDisk) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := h.RESTOptionsGetter.GetRESTOptions(resource, example)
	if resource.Resource == "sessions" || resource.Resource == "turns" {
		options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, _ func(runtime.Object) (string, error),
			newObject, newList func() runtime.Object, _ storage.AttrFunc, _ storage.IndexerFuncs, _ *cache.Indexers,
		) (storage.Interface, factory.DestroyFunc, error) {
			raw, destroy, err := generic.NewRawStorage(config, newObject, newList, prefix)
			return selecting{raw, h.db, config, newObject}, destroy, err
		}
	}
	return options, err
}

// selecting has SQLite narrow a list by a field, which the library would do by decoding every object.
type selecting struct {
	storage.Interface
	db        *sql.DB
	config    *storagebackend.ConfigForResource
	newObject func() runtime.Object
}

// candidates are the current rows of kine's table whose field has the value, or may get it by default.
// The first row has only the revision, which one statement reads as of the same moment.
const candidates = `
	SELECT max(id), NULL, '' AS name FROM kine
	UNION ALL
	SELECT id, value, name FROM kine
	WHERE id IN (SELECT max(id) FROM kine WHERE name > ?1 || '/' AND name < ?1 || '0' GROUP BY name)
		AND NOT deleted AND coalesce(CAST(value AS TEXT) ->> ?2, ?3) = ?3
	ORDER BY name`

// GetList returns all matches in one page, as a server may.
func (s selecting) GetList(ctx context.Context, key string, opts storage.ListOptions, list runtime.Object) error {
	term := narrowing(opts)
	if term == nil {
		return s.Interface.GetList(ctx, key, opts, list)
	}
	rows, err := s.db.QueryContext(context.WithoutCancel(ctx), candidates, path.Join(s.config.Prefix, key), "$."+term.Field, term.Value)
	if err != nil {
		return err
	}
	defer rows.Close()

	var items []runtime.Object
	var now uint64
	for rows.Next() {
		var revision uint64
		var value []byte
		var name string
		if err := rows.Scan(&revision, &value, &name); err != nil {
			return err
		}
		if name == "" {
			now = revision
			continue
		}
		item, _, err := s.config.Codec.Decode(value, nil, s.newObject())
		if err != nil {
			return fmt.Errorf("decode %s: %w", name, err)
		}
		if matches, err := opts.Predicate.Matches(item); err != nil {
			return err
		} else if matches {
			items = append(items, item)
			_ = s.Versioner().UpdateObject(item, revision) // It has metadata.
		}
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if err := meta.SetList(list, items); err != nil {
		return err
	}
	return s.Versioner().UpdateList(list, now, "", nil)
}

// narrowing returns a term that SQLite can judge, for a list of the present state.
func narrowing(opts storage.ListOptions) *fields.Requirement {
	if !opts.Recursive || opts.Predicate.Field == nil || opts.Predicate.Continue != "" || opts.ResourceVersion != "" && opts.ResourceVersion != "0" {
		return nil
	}
	terms := opts.Predicate.Field.Requirements()
	i := slices.IndexFunc(terms, func(term fields.Requirement) bool {
		return term.Operator != selection.NotEquals && term.Field != "metadata.namespace"
	})
	if i < 0 {
		return nil
	}
	return &terms[i]
}
