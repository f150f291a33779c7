package checkout

import (
	"context"
	"fmt"
	"strings"
)

// isPartial reports whether the checkout fetches objects from its origin only as it needs them.
func (c *Checkout) isPartial(ctx context.Context) bool {
	return c.git.Run(ctx, "config", "--get-regexp", `^remote\..*\.promisor$|^extensions\.partialclone$`) == nil
}

// cutMissingHistory makes the copy of a partial clone a shallow one, because git would fetch all of its history, one object at a
// time. Commits that have not been pushed stay, so that the copy can push them.
func (c *Checkout) cutMissingHistory(ctx context.Context) error {
	if c.upload.Head == "" || !c.isPartial(ctx) {
		return ctx.Err()
	}
	missing, err := c.git.Text(ctx, "rev-list", "--objects", "--quiet", "--missing=print", c.upload.Head)
	if err != nil || missing == "" {
		return err
	}
	unpushed, err := c.git.Text(ctx, "rev-list", "--boundary", c.upload.Head, "--not", "--remotes")
	if err != nil {
		return err
	}
	if unpushed == "" {
		c.upload.Shallow = []string{c.upload.Head}
	}
	for commit := range strings.FieldsSeq(unpushed) {
		if boundary, found := strings.CutPrefix(commit, "-"); found {
			c.upload.Shallow = append(c.upload.Shallow, boundary)
		}
	}
	c.LeftOut = append(c.LeftOut, "older history, which this partial clone does not have")
	return nil
}

func (c *Checkout) withPartialRemedy(ctx context.Context, err error) error {
	if err == nil || !c.isPartial(ctx) {
		return err
	}
	return fmt.Errorf("%w\nThis partial clone lacks files of HEAD, as a sparse one does. Try again when its origin can be reached", err)
}
